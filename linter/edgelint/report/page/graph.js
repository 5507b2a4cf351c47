// Lays the open part of the tree out with dagre, and draws it.

const MARKS = { delegate: "▣", cpu: "◇", mixed: "◧", free: "·", unknown: "?" };

const titleOf = (item) => item.caption.title + (item.nodes ? " ▸" : "");
const foldLabelOf = (group) => `▾ ${group.caption.title}`;
const widthOfFoldButton = (group) => foldLabelOf(group).length * 7.4 + 12;

function layOut({ root, nodes }, open) {
  const graph = new dagre.graphlib.Graph({ compound: true });
  graph.setGraph({ nodesep: 16, ranksep: 40, edgesep: 8, marginx: 16, marginy: 16 });
  const boxOf = new Map();
  const add = (item) => {
    if (item.children && open.has(item)) {
      graph.setNode(item.id, { item, isFrame: true });
      item.children.forEach(add);
    } else {
      const { caption } = item;
      const width = Math.max((titleOf(item).length + caption.flag.length) * (item.nodes ? 8.4 : 7.6) + 22, caption.note.length * 6) + 20;
      graph.setNode(item.id, { item, caption, width, height: 42 });
      (item.nodes ?? [item]).forEach((node) => boxOf.set(node, item.id));
    }
    if (item.parent !== root) graph.setParent(item.id, item.parent.id);
  };
  root.children.forEach(add);
  // What all the repeated layers read, such as a mask, gets an arrow only to the first of them.
  const firstReaders = new Map();
  for (const node of nodes) {
    const repeats = ancestorsOf(node).find((group) => group.isRepeats && open.has(group));
    for (const source of node.sources.map((id) => nodes[id])) {
      const [from, to] = [boxOf.get(source), boxOf.get(node)];
      const key = repeats && !ancestorsOf(source).includes(repeats) && `${from} ${repeats.id}`;
      if (key && !firstReaders.has(key)) firstReaders.set(key, to);
      if (from !== to && (!key || firstReaders.get(key) === to)) graph.setEdge(from, to, {});
    }
  }
  dagre.layout(graph);
  return graph;
}

function button(item, label, top, act) {
  const keydown = (event) => {
    if (event.key !== "Enter" && event.key !== " ") return;
    event.preventDefault();
    act(item);
  };
  return { id: item.id, role: "button", tabindex: -1, "data-top": top, "aria-label": label, click: () => act(item), keydown };
}

function drawFrame({ item, x, y, width, height }) {
  return svg("rect", { id: `frame-${item.id}`, class: `frame${item.caption.isChanged ? " changed" : ""}`, x: x - width / 2, y: y - height / 2, width, height });
}

// It stands above the group's first box, as the corner of a wide frame may be far out of view.
function drawFoldButton({ item, x, y, width, height }, first, act) {
  const [top, own] = [y - height / 2 - 9, widthOfFoldButton(item)];
  const left = Math.max(Math.min(first.x - own / 2, x + width / 2 - own), x - width / 2);
  const attributes = { class: "fold", transform: `translate(${left} ${top})`, "aria-expanded": true };
  return svg("g", { ...attributes, ...button(item, `Fold ${item.label}`, top, act) },
    svg("rect", { width: own, height: 19 }), svg("text", { x: 6, y: 14 }, foldLabelOf(item)));
}

function drawBox({ item, caption, x, y, width, height }, act) {
  const attributes = {
    class: ["box", caption.place, item.nodes && "group", caption.isChanged && "changed"].filter(Boolean).join(" "),
    transform: `translate(${x - width / 2} ${y - height / 2})`,
    ...button(item, `${caption.title}, ${caption.place}, ${caption.note} ${caption.flag}`, y - height / 2, act),
  };
  return svg("g", attributes,
    svg("rect", { width, height }),
    svg("text", { x: 9, y: 18 }, `${MARKS[caption.place]} ${titleOf(item)}`),
    svg("text", { x: 9, y: 34, class: "note" }, caption.note),
    svg("text", { x: width - 7, y: 18, class: "flag", "text-anchor": "end" }, caption.flag));
}

// It notes in `items` what each element stands for.
function drawGraph(view, open, items, act) {
  if (!view.nodes.length) return html("p", { class: "faint" }, "It has no operators.");
  const graph = layOut(view, open);
  const placed = graph.nodes().map((id) => graph.node(id)).sort((a, b) => a.y - b.y);
  placed.forEach(({ item }) => items.set(item.id, item));
  const [frames, boxes] = [true, false].map((wanted) => placed.filter((part) => Boolean(part.isFrame) === wanted));
  const width = Math.max(graph.graph().width, ...frames.map((frame) => frame.x - frame.width / 2 + widthOfFoldButton(frame.item) + 16));
  const route = (edge) => `M${graph.edge(edge).points.map(({ x, y }) => `${x} ${y}`).join("L")}`;
  const arrow = { id: "arrow", viewBox: "0 0 8 8", refX: 8, refY: 4, markerWidth: 6, markerHeight: 6, orient: "auto" };
  return svg("svg", { viewBox: `0 0 ${width} ${graph.graph().height}` },
    svg("marker", arrow, svg("path", { d: "M0 0L8 4L0 8z" })),
    frames.map(drawFrame),
    graph.edges().map((edge) => svg("path", { class: "edge", d: route(edge) })),
    boxes.map((box) => drawBox(box, act)),
    frames.map((frame) => drawFoldButton(frame, boxes.find((box) => ancestorsOf(box.item).includes(frame.item)), act)));
}
