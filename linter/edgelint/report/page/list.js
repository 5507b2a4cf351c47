// The findings, and what a search finds.

const MOST_RESULTS = 50;

function entry(view, selection, kind, title, text) {
  return html("a", { class: `entry ${kind}`, href: linkTo(view, selection), tabindex: -1 }, html("b", {}, title), text);
}

function results(title, items, entryOf, most) {
  const box = html("div", {});
  const fillWith = (count) => {
    const rest = items.length - count;
    const click = () => (fillWith(count + 10 * MOST_RESULTS), markCurrent());
    box.replaceChildren(html("h2", {}, title + (rest > 0 ? `, of which ${count} are listed` : "")),
      ...items.slice(0, count).map(entryOf), ...(rest > 0 ? [html("button", { class: "more", click }, "List more")] : []));
  };
  fillWith(most);
  return box;
}

// Words as the page prints them: without the marks around them, and with * for a layer's number.
function wordsOf(search) {
  const words = search.toLowerCase().split(/[\s,()▸▾▲…]+/).filter(Boolean);
  return words.map((word) => new RegExp(word.replace(/[.+?^${}|[\]\\]/g, "\\$&").replace(/\*+/g, "[\\d*]+")));
}

function listOf(view, search) {
  const words = wordsOf(search);
  const fits = (...texts) => words.every((word) => texts.some((text) => word.test(text.toLowerCase())));
  const found = (noun, items, entryOf) =>
    items.length > 0 && results(`${items.length.toLocaleString("en")} ${noun}${items.length === 1 ? "" : "s"}`, items, entryOf, MOST_RESULTS);
  const ofFinding = (finding) => entry(view, { finding: finding.id }, finding.severity, finding.heading, finding.message);
  const findings = [...view.findings.values()];
  if (!words.length) return results(view.findingCount, findings, ofFinding, 20 * MOST_RESULTS);
  const ofSelection = ({ kind, key, title }) => entry(view, { [kind]: key }, "", title, "");
  const selections = view.selections.filter(({ title }) => fits(title));
  const sections = view.sections.filter(({ title, facts = [], bars = [], entries = [] }) =>
    [[title], ...facts, ...bars.filter(({ link }) => !link).map(({ label }) => [label]), ...entries.map(({ text }) => [text])].some((texts) => fits(...texts)));
  const named = view.nodes.filter((node) => fits(node.name, node.label, ...node.facts.map(([, text]) => text)));
  const lists = [
    found("finding", findings.filter(({ heading, message, line, cost, help }) => fits(heading, message, line, cost, help)), ofFinding),
    found("module", selections.filter(({ kind }) => kind === "module"), ofSelection),
    found("node", named.length ? named : view.nodes.filter((node) => fits(node.line)),
      (node) => entry(view, { node: node.name }, "", node.name, node.caption.title)),
    found("other part", selections.filter(({ kind }) => kind !== "module"), ofSelection),
    found("section", sections, ({ id, title }) => entry(view, { section: id }, "", title, "")),
  ].filter(Boolean);
  return lists.length ? lists : html("h2", {}, "Nothing was found");
}

// Tab stops at one entry only, so that the graph comes next.
function markCurrent() {
  const entries = [...$("list").querySelectorAll(".entry")];
  const current = entries.find((link) => link.hash === location.hash);
  for (const link of entries) {
    link.tabIndex = link === (current ?? entries[0]) ? 0 : -1;
    if (link === current) link.setAttribute("aria-current", "true");
    else link.removeAttribute("aria-current");
  }
  current?.scrollIntoView({ block: "nearest" });
}

function step(by) {
  const entries = [...$("list").querySelectorAll(".entry")];
  const next = entries[entries.findIndex((link) => link.hasAttribute("aria-current")) + by];
  if (!next) return;
  replaceAddress(next.hash);
  next.focus({ preventScroll: true });
}
