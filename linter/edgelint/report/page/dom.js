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
