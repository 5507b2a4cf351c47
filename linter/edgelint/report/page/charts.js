// What changed, and where the time, the bytes and the precision go.

const MOST_BARS = 8;

const caption = (text) => html("p", { class: "faint" }, text);

function bar(label, figure, share, hatched, href) {
  const filled = html("i", { style: `width: ${share * 100}%` }, html("i", { style: `width: ${hatched * 100}%` }));
  return html(href ? "a" : "div", { class: "bar", ...(href && { href }) },
    html("span", {}, label), html("span", { class: "faint whole" }, figure), filled);
}

// Repeated layers share a bar, whose label says how many they are.
function largestSums(items, nameOf, amountOf) {
  const sums = [...Map.groupBy(items, (item) => starred(nameOf(item)))].map(([key, members]) => {
    const count = new Set(members.map(nameOf)).size;
    return { key, members, label: count > 1 ? `${key}, the sum of ${count}` : nameOf(members[0]), amount: sum(members, amountOf) };
  });
  return sums.filter(({ amount }) => amount).sort((a, b) => b.amount - a.amount).slice(0, MOST_BARS);
}

function changeList(view) {
  if (!view.changes.length) return [];
  const link = ({ text, finding }, change) => html("li", {}, html("a", { href: linkTo(view, finding ? { finding } : { change }) }, text));
  return [html("h2", {}, "What changed"), html("ul", {}, view.changes.map(link))];
}

function timeChart(view) {
  const { nodes, total, isPlaced } = view;
  if (!isPlaced) return [];
  const title = html("h2", {}, "Where the time goes");
  if (!total) return [title, caption("No speeds are known for this target.")];
  const bars = largestSums(nodes, (node) => node.module || node.label, (node) => node.time).map(({ key, label, members, amount }) => {
    const onCpu = sum(members.filter((node) => node.place !== "delegate"), (node) => node.time) / amount;
    return bar(label, percent(amount / total), amount / total, onCpu, linkTo(view, members[0].module ? { module: key } : { node: members[0].name }));
  });
  const rest = 1 - sum(nodes, (node) => node.time) / total;
  if (rest > 0.01) bars.push(bar("entering the delegate", percent(rest), rest, 0));
  return [title, caption("Estimated self time: a module's own operators, without those of the modules in it. The hatched part runs on the CPU."), ...bars];
}

function bytesChart({ bytes }) {
  const total = sum(bytes, ([, count]) => count);
  const bars = largestSums(bytes, ([name]) => name, ([, count]) => count).map(({ label, amount }) => bar(label, inBytes(amount), amount / total, 0));
  return [html("h2", {}, `Where the bytes go: ${inBytes(total)} of weights in this file`), ...bars];
}

function arenaChart(view) {
  if (!view.arena) return [];
  const { sizes, peak, planned, scratch } = view.arena;
  const most = Math.max(...sizes, 1);
  const outline = sizes.map((size, step) => `V${100 - (size / most) * 98}H${step + 1}`).join("");
  const x = sizes.indexOf(most) + 0.5;
  const label = `Live tensors at each step, at most ${inBytes(most)}`;
  const chart = svg("svg", { viewBox: `0 0 ${sizes.length} 100`, preserveAspectRatio: "none", role: "img", "aria-label": label },
    svg("path", { d: `M0 100${outline}V100z` }), svg("line", { x1: x, x2: x, y1: 0, y2: 100 }));
  const bars = peak.map(([name, count, id]) =>
    bar(name, inBytes(count), count / most, 0, id === null ? null : linkTo(view, { node: view.nodes[id].name })));
  const beside = scratch ? `, and ${inBytes(scratch)} of the delegate's scratch` : "";
  return [html("h2", {}, `The arena: ${inBytes(planned)}${beside}`), chart, caption("What is in use over time. At the peak:"), ...bars];
}

function noiseChart(view) {
  if (!view.noise.length) return [];
  const bars = view.noise.slice(0, MOST_BARS).map(({ node, label, figure, added }) =>
    bar(label, figure, added / view.noise[0].added, 0, linkTo(view, { node })));
  return [html("h2", {}, "Where quantization loses most"), caption("Measured. A bar is the noise that one layer adds."), ...bars];
}
