// What there is to say of the selected finding, node or module.

const KEYS = "Click a module to open it, or a node or a finding for its details. Keys: / searches, j and k step through the list, Tab goes on to the graph, the arrows and Enter walk it, + and − zoom, Esc clears.";
const PLACES = { delegate: "in the delegate", cpu: "on the CPU", mixed: "partly on the CPU", free: "as no kernel" };

const fact = (name, text) => text && html("p", {}, html("span", { class: "faint" }, `${name}: `), text);

function sourceOf(line) {
  if (!line) return null;
  const [place, ...code] = line.split("\n");
  const cut = place.lastIndexOf("/") + 1;
  return html("pre", {}, place.slice(0, cut), html("span", { class: "whole" }, place.slice(cut)), `\n${code.join("\n")}`);
}

function commandBlock(text) {
  const code = html("pre", { class: "command", tabindex: 0 }, text);
  const click = ({ currentTarget }) => {
    getSelection().selectAllChildren(code);
    navigator.clipboard?.writeText(text).then(() => (currentTarget.textContent = "Copied"), () => {});
  };
  return [code, html("button", { type: "button", click }, "Copy")];
}

const titleOf = (finding) => `${finding.severity}[${finding.rule}]`;

function ofFinding(finding) {
  return [
    html("h2", {}, titleOf(finding)),
    html("p", {}, finding.message),
    sourceOf(finding.line),
    fact("Cost", finding.cost),
    fact("Fix", finding.help),
    ...(finding.command ? commandBlock(finding.command) : []),
  ];
}

function findingLinks(nodes, view) {
  const findings = [...new Set(nodes.flatMap((node) => node.findings))];
  return findings.map((each) => html("p", {}, html("a", { href: linkTo(view, { finding: each.id }) }, titleOf(each)), ` ${each.message}`));
}

function ofNode(node, view) {
  return [
    html("h2", {}, `${node.label} (${node.name})`),
    sourceOf(node.line),
    fact("Module", node.module),
    fact("Takes", node.inputs),
    fact("Gives", node.outputs),
    fact("Runs", PLACES[node.place] && PLACES[node.place] + (node.kernels > 1 ? `, as ${counted(node.kernels, "operator")}` : "")),
    fact("Why", node.refusal),
    fact("Time", view.total && percent(node.time / view.total)),
    fact("Changed", node.isChanged && "it is new, or has other shapes or arguments"),
    ...findingLinks([node], view),
  ].filter(Boolean);
}

function ofNodes(title, nodes, view) {
  return [
    html("h2", {}, title),
    fact("Nodes", String(nodes.length)),
    fact("CPU operators", view.isPlaced && String(sum(nodes, (node) => node.kernels))),
    fact("Time", view.total && percent(sum(nodes, (node) => node.time) / view.total)),
    ...findingLinks(nodes, view).slice(0, 20),
  ].filter(Boolean);
}
