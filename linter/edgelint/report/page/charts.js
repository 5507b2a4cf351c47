// The sections beside the drawing.

function bar(view, { label, figure, length, hatched, link }) {
  const filled = html("i", { style: `width: ${length}` }, html("i", { style: `width: ${hatched}` }));
  return html(link ? "a" : "div", { class: "bar", ...(link && { href: linkTo(view, link) }) },
    html("span", {}, label), html("span", { class: "faint whole" }, figure), filled);
}

function outlineOf({ width, path, peak }) {
  return svg("svg", { viewBox: `0 0 ${width} 100`, preserveAspectRatio: "none", role: "img", "aria-label": "The bytes in use at each step" },
    svg("path", { d: path }), svg("line", { x1: peak, x2: peak, y1: 0, y2: 100 }));
}

function sectionOf(view, { id, title, outline, caption, bars = [], facts = [], entries, command }) {
  const entry = ({ text, link }) => html("li", {}, link ? html("a", { href: linkTo(view, link) }, text) : text);
  return html("section", { id },
    html("h2", {}, title),
    outline && outlineOf(outline),
    caption && html("p", { class: "faint" }, caption),
    bars.map((given) => bar(view, given)),
    facts.map(fact),
    entries && html("ul", {}, entries.map(entry)),
    command && commandBlock(command));
}
