// What there is to say of the selected finding, node or module.

const KEYS = "Click a module to open it, or a node or a finding for its details. Keys: / searches, j and k step through the list, Tab goes on to the graph, the arrows and Enter walk it, + and − zoom, Esc clears.";

const fact = ([name, text]) => html("p", {}, html("span", { class: "faint" }, `${name}: `), text);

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

function ofFinding(finding) {
  return [
    html("h2", {}, finding.title),
    html("p", {}, finding.message),
    sourceOf(finding.line),
    fact(["Cost", finding.cost]),
    fact(["Fix", finding.help]),
    ...(finding.command ? commandBlock(finding.command) : []),
  ];
}

// Of one node, or of a selection of them.
function ofNodes(title, { line, facts, findings }, view) {
  const link = ({ id, title: name, message }) => html("p", {}, html("a", { href: linkTo(view, { finding: id }) }, name), ` ${message}`);
  return [html("h2", {}, title), sourceOf(line), ...facts.map(fact), ...findings.map((id) => link(view.findings.get(id)))];
}
