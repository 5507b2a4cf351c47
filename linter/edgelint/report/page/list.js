// The findings, and what a search finds.

const MOST_RESULTS = 50;

function entry(view, selection, kind, title, text) {
  return html("a", { class: `entry ${kind}`, href: linkTo(view, selection), tabindex: -1 }, html("b", {}, title), text);
}

function modulesIn(nodes) {
  const prefixes = (path) => path.split(".").slice(0, 32).map((_, end, parts) => parts.slice(0, end + 1).join("."));
  return [...new Set([...new Set(nodes.map((node) => node.module))].filter(Boolean).flatMap(prefixes))];
}

function results(noun, items, entryOf, most) {
  const box = html("div", {});
  const fillWith = (count) => {
    const rest = items.length - count;
    const click = () => (fillWith(count + 10 * MOST_RESULTS), markCurrent());
    box.replaceChildren(html("h2", {}, counted(items.length, noun) + (rest > 0 ? `, of which ${count} are listed` : "")),
      ...items.slice(0, count).map(entryOf), ...(rest > 0 ? [html("button", { class: "more", click }, "List more")] : []));
  };
  fillWith(most);
  return box;
}

function listOf(view, search) {
  const words = search.toLowerCase().split(/\s+/).filter(Boolean);
  const fits = (...texts) => words.every((word) => texts.some((text) => text.toLowerCase().includes(word)));
  const ofFinding = (each) => entry(view, { finding: each.id }, each.severity,
    `${each.isMinor ? "" : "▲ "}${titleOf(each)}${each.change ? ` · ${each.change}` : ""}`, each.message);
  const findings = results("finding", view.findings.filter((each) => fits(each.rule, each.message, each.line)), ofFinding, 20 * MOST_RESULTS);
  if (!words.length) return findings;
  return [
    findings,
    results("module", modulesIn(view.nodes).filter((each) => fits(each)), (module) => entry(view, { module }, "", module, ""), MOST_RESULTS),
    results("node", view.nodes.filter((each) => fits(each.name, each.label, each.module)),
      (node) => entry(view, { node: node.name }, "", node.name, node.module), MOST_RESULTS),
  ];
}

// Tab stops at one entry only, so that the graph comes next.
function markCurrent() {
  const entries = [...$("list").querySelectorAll(".entry")];
  const current = entries.find((each) => each.hash === location.hash);
  for (const each of entries) {
    each.tabIndex = each === (current ?? entries[0]) ? 0 : -1;
    if (each === current) each.setAttribute("aria-current", "true");
    else each.removeAttribute("aria-current");
  }
  current?.scrollIntoView({ block: "nearest" });
}

function step(by) {
  const entries = [...$("list").querySelectorAll(".entry")];
  const next = entries[entries.findIndex((each) => each.hasAttribute("aria-current")) + by];
  if (!next) return;
  replaceAddress(next.hash);
  next.focus({ preventScroll: true });
}
