// Makes elements. A string among the children becomes a text node, so no name is ever markup.

const $ = (id) => document.getElementById(id);

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else element.setAttribute(name, value);
  }
  element.append(...children.flat().filter(Boolean));
  return element;
}

const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);

function svg(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function show(id, ...children) {
  $(id).replaceChildren();
  fill($(id), {}, children);
}

function inBytes(count) {
  const [unit, scale] = [["GB", 1e9], ["MB", 1e6], ["kB", 1e3]].find(([, each]) => count >= each) ?? [];
  // Rounded down, as everywhere in the report.
  return unit ? `${(Math.floor((count * 10) / scale) / 10).toLocaleString("en", { minimumFractionDigits: 1 })} ${unit}` : `${count} B`;
}

const percent = (share) => (share > 0 && share < 0.005 ? "<1%" : `${Math.round(share * 100)}%`);
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const starred = (path) => path.replace(/(?<=^|\.)\d+(?=\.|$)/g, "*");
const sum = (items, amountOf) => items.reduce((total, item) => total + amountOf(item), 0);
