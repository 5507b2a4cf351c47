// Lays the open part of the tree out with dagre, and draws it.

const MARKS = { delegate: "▣", cpu: "◇", mixed: "◧", free: "·", unknown: "?" };
const MOST_CHARACTERS = 34;

function placeOf(nodes) {
  const places = new Set(nodes.map((node) => node.place));
  places.delete("free");
  return places.size > 1 ? "mixed" : ([...places][0] ?? "free");
}

function captionOf(item, total) {
  const nodes = item.nodes ?? [item];
  const onCpu = nodes.filter((node) => node.place === "cpu" || node.place === "mixed").length;
  const share = total ? nodes.reduce((sum, node) => sum + node.time, 0) / total : 0;
  const facts = item.nodes ? [counted(nodes.length, "node"), onCpu && `${onCpu} CPU`] : [item.outputs];
  const clipped = (text) => (text.length > MOST_CHARACTERS ? `${text.slice(0, MOST_CHARACTERS)}…` : text);
  const findings = new Set(nodes.flatMap((node) => node.findings).filter((each) => !each.isMinor));
  return {
    place: placeOf(nodes),
    title: clipped(item.owner ? `${item.label} (${item.owner})` : item.label) + (item.nodes ? " ▸" : ""),
    note: clipped([...facts, share >= 0.01 && percent(share)].filter(Boolean).join(" · ")),
    flag: findings.size ? `▲${findings.size}` : "",
  };
}

function layOut({ root, nodes, open, total }) {
  const graph = new dagre.graphlib.Graph({ compound: true });
  graph.setGraph({ nodesep: 16, ranksep: 22, edgesep: 8, marginx: 16, marginy: 16 });
  const boxOf = new Map();
  const add = (item) => {
    if (item.children && open.has(item)) {
      graph.setNode(item.id, { item, isFrame: true });
      item.children.forEach(add);
    } else {
      const caption = captionOf(item, total);
      const width = Math.max((caption.title.length + caption.flag.length) * 7.6 + 22, caption.note.length * 6) + 20;
      graph.setNode(item.id, { item, caption, width, height: 42 });
      (item.nodes ?? [item]).forEach((node) => boxOf.set(node, item.id));
    }
    if (item.parent !== root) graph.setParent(item.id, item.parent.id);
  };
  root.children.forEach(add);
  for (const node of nodes) {
    for (const source of node.sources) {
      const [from, to] = [boxOf.get(nodes[source]), boxOf.get(node)];
      if (from !== to) graph.setEdge(from, to, {});
    }
  }
  dagre.layout(graph);
  return graph;
}

function button(item, label, act) {
  const keydown = (event) => {
    if (event.key !== "Enter" && event.key !== " ") return;
    event.preventDefault();
    act(item);
  };
  return { id: item.id, role: "button", tabindex: 0, "aria-label": label, click: () => act(item), keydown };
}

function drawFrame({ item, x, y, width, height }, act) {
  const [left, top] = [x - width / 2, y - height / 2];
  const label = { x: left + 6, y: top + 13, class: "note", "aria-expanded": true };
  return svg("g", { class: "frame" },
    svg("rect", { x: left, y: top, width, height }),
    svg("text", { ...label, ...button(item, `Fold ${item.label}`, act) }, `▾ ${item.label.slice(0, 60)}`));
}

function drawBox({ item, caption, x, y, width, height }, chosen, act) {
  const isChosen = (item.nodes ?? [item]).some((node) => chosen.has(node));
  const attributes = {
    class: ["box", caption.place, item.nodes && "group", isChosen && "chosen"].filter(Boolean).join(" "),
    transform: `translate(${x - width / 2} ${y - height / 2})`,
    ...button(item, `${caption.title}, ${caption.place}, ${caption.note} ${caption.flag}`, act),
  };
  return svg("g", attributes,
    svg("rect", { width, height }),
    svg("text", { x: 9, y: 18 }, `${MARKS[caption.place]} ${caption.title}`),
    svg("text", { x: 9, y: 34, class: "note" }, caption.note),
    svg("text", { x: width - 7, y: 18, class: "flag", "text-anchor": "end" }, caption.flag));
}

function drawGraph(view, zoom, act) {
  if (!view.nodes.length) return html("p", { class: "faint" }, "It has no operators.");
  const graph = layOut(view);
  const { width, height } = graph.graph();
  const placed = graph.nodes().map((id) => graph.node(id));
  const route = (edge) => `M${graph.edge(edge).points.map(({ x, y }) => `${x} ${y}`).join("L")}`;
  const arrow = { id: "arrow", viewBox: "0 0 8 8", refX: 8, refY: 4, markerWidth: 6, markerHeight: 6, orient: "auto" };
  return svg("svg", { viewBox: `0 0 ${width} ${height}`, width: width * zoom, height: height * zoom },
    svg("marker", arrow, svg("path", { d: "M0 0L8 4L0 8z" })),
    graph.edges().map((edge) => svg("path", { class: "edge", d: route(edge) })),
    placed.filter((each) => each.isFrame).map((each) => drawFrame(each, act)),
    placed.filter((each) => !each.isFrame).sort((a, b) => a.y - b.y).map((each) => drawBox(each, view.chosen, act)));
}
