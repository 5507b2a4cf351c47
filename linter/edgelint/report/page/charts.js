// Where the time and the bytes go. Repeated layers are summed.

const MOST_BARS = 8;

function bar(label, figure, share, hatched, click) {
  const filled = html("i", { style: `width: ${share * 100}%` }, html("i", { style: `width: ${hatched * 100}%` }));
  return html(click ? "button" : "div", { class: "bar", ...(click && { click }) },
    html("span", {}, label), html("span", { class: "faint" }, figure), filled);
}

function largestSums(items, keyOf, amountOf) {
  const groups = new Map();
  items.forEach((item) => groups.set(keyOf(item), groups.get(keyOf(item)) ?? []).get(keyOf(item)).push(item));
  const sum = (members) => members.reduce((total, item) => total + amountOf(item), 0);
  const sums = [...groups].map(([key, members]) => ({ key, members, amount: sum(members), sum }));
  return sums.filter(({ amount }) => amount).sort((a, b) => b.amount - a.amount).slice(0, MOST_BARS);
}

function timeChart({ nodes, total }, choose) {
  const title = html("h2", {}, "Where the time goes");
  if (!total) return [title, html("p", { class: "faint" }, "No speeds are known for this target.")];
  const sums = largestSums(nodes, (node) => starred(node.module) || node.label, (node) => node.time);
  const bars = sums.map(({ key, members, amount, sum }) => {
    const onCpu = sum(members.filter((node) => node.place !== "delegate")) / amount;
    return bar(key, percent(amount / total), amount / total, onCpu, () => choose(members));
  });
  const rest = 1 - nodes.reduce((sum, node) => sum + node.time, 0) / total;
  if (rest > 0.01) bars.push(bar("delegate calls", percent(rest), rest, 0));
  return [title, html("p", { class: "faint" }, "Estimated. Hatched nodes run on the CPU, wholly or in part."), ...bars];
}

function bytesChart({ bytes }) {
  const total = bytes.reduce((sum, [, count]) => sum + count, 0);
  const sums = largestSums(bytes, ([name]) => starred(name), ([, count]) => count);
  const bars = sums.map(({ key, amount }) => bar(key, inBytes(amount), amount / total, 0));
  return [html("h2", {}, `Where the bytes go: ${inBytes(total)} of weights`), ...bars];
}

function arenaChart({ arena, nodes }, choose) {
  if (!arena) return [];
  const { sizes, peak, planned, scratch } = arena;
  const most = Math.max(...sizes, 1);
  const outline = sizes.map((size, step) => `V${100 - (size / most) * 98}H${step + 1}`).join("");
  const x = sizes.indexOf(most) + 0.5;
  const label = `Live tensors at each step, at most ${inBytes(most)}`;
  const chart = svg("svg", { viewBox: `0 0 ${sizes.length} 100`, preserveAspectRatio: "none", role: "img", "aria-label": label },
    svg("path", { d: `M0 100${outline}V100z` }), svg("line", { x1: x, x2: x, y1: 0, y2: 100 }));
  const bars = peak.map(([name, count, id]) =>
    bar(name, inBytes(count), count / most, 0, id === null ? null : () => choose([nodes[id]])));
  const beside = scratch ? `, and ${inBytes(scratch)} of the delegate's scratch` : "";
  return [html("h2", {}, `The arena: ${inBytes(planned)}${beside}`), chart,
    html("p", { class: "faint" }, "What is in use over time. At the peak:"), ...bars];
}

function noiseChart({ noise, nodes }, choose) {
  if (!noise) return [];
  const byName = new Map(nodes.map((node) => [node.name, node]));
  const most = Math.max(...noise.layers.map(({ added }) => added));
  const bars = noise.layers.slice(0, MOST_BARS).map(({ node, label, figure, added }) =>
    bar(label, figure, added / most, 0, byName.has(node) ? () => choose([byName.get(node)]) : null));
  return [html("h2", {}, "Where quantization loses most"),
    html("p", { class: "faint" }, "Measured. A bar is the noise that one layer adds."), ...bars];
}
