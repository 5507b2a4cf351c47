// The nodes of one view, as a tree of modules in which repeated layers are shown once.

const MOST_AT_ONCE = 40;

function nodesOf({ nodes, texts }) {
  return nodes.map(([name, operator, module, place, kernels, time, sources, inputs, outputs, refusal, line], id) => ({
    id: `n${id}`,
    name,
    kernels,
    time,
    sources,
    label: texts[operator],
    module: texts[module],
    place: texts[place],
    inputs: texts[inputs],
    outputs: texts[outputs],
    refusal: texts[refusal],
    line: texts[line],
    findings: [],
  }));
}

// A node that reads only weights goes just before its first reader, and one without a module joins its neighbour's.
function inDrawingOrder(nodes) {
  const isEarly = (node) => !node.sources.length && !node.module;
  const ordered = new Set();
  for (const node of nodes.filter((each) => !isEarly(each))) {
    for (const early of node.sources.map((id) => nodes[id]).filter((each) => !ordered.has(each))) {
      early.path = node.module;
      ordered.add(early);
    }
    node.path = node.module || (/quantize/.test(node.label) ? nodes[node.sources[0]]?.path : "");
    ordered.add(node);
  }
  return [...new Set([...ordered, ...nodes])];
}

// A box holds only nodes that run one after the other. Otherwise its arrows could form a loop that the model lacks.
function foldByModule(nodes) {
  let count = 0;
  const group = (label, children = []) => ({ id: `g${count++}`, label, children });
  const root = group("");
  for (const node of inDrawingOrder(nodes)) {
    let parent = root;
    for (const name of (node.path ?? "").split(".").filter(Boolean).slice(0, 32)) {
      const last = parent.children.at(-1);
      if (!last?.children || last.label !== name) parent.children.push(group(name));
      parent = parent.children.at(-1);
    }
    parent.children.push(node);
  }

  const leaves = (item) => item.nodes ?? [item];
  const spanOf = (items) => `${items[0].label} … ${items.at(-1).label}`;
  const adopt = (item, children) => {
    children.forEach((child) => (child.parent = item));
    return Object.assign(item, { children, nodes: children.flatMap(leaves) });
  };

  function withRepeatsFolded(children) {
    const runs = [];
    for (const child of children) {
      const key = child.children && /^\d+\b/.test(child.label) ? child.nodes.map((node) => `${node.label} ${node.outputs}`).join() : child;
      if (runs.at(-1)?.key === key) runs.at(-1).layers.push(child);
      else runs.push({ key, layers: [child] });
    }
    const repeats = (first, others) => adopt({ ...group(`${others.length} more like ${first.label}`), isRepeats: true }, inChunks(others));
    return runs.flatMap(({ layers: [first, ...others] }) => (others.length > 1 ? [first, repeats(first, others)] : [first, ...others]));
  }

  function inChunks(children) {
    if (children.length <= MOST_AT_ONCE * 1.5) return children;
    const chunks = [];
    for (let start = 0; start < children.length; start += MOST_AT_ONCE) {
      const part = children.slice(start, start + MOST_AT_ONCE);
      chunks.push(adopt(group(spanOf(part)), part));
    }
    return inChunks(chunks);
  }

  // In a wrapper, the operators that make masks and positions would crowd out the modules.
  function withLooseNodesFolded(children) {
    const runs = [];
    for (const child of children) {
      if (child.children || !runs.length || runs.at(-1)[0].children) runs.push([child]);
      else runs.at(-1).push(child);
    }
    return runs.flatMap((run) => (run.length < 5 ? run : [adopt(group(spanOf(run)), inChunks(run))]));
  }

  function settle(item) {
    if (!item.children) return item;
    const inner = withRepeatsFolded(item.children.map(settle));
    const isWrapper = inner.some((child) => child.nodes?.length > nodes.length * 0.6);
    const children = inChunks(isWrapper ? withLooseNodesFolded(inner) : inner);
    const [only] = children;
    if (children.length > 1 || !only || item === root) return adopt(item, children);
    // A module that holds one thing takes no click of its own.
    if (only.children) only.label = `${item.label}.${only.label}`;
    else only.owner = only.owner ? `${item.label}.${only.owner}` : item.label;
    return only;
  }

  return settle(root);
}

function ancestorsOf(item) {
  return item.parent ? [...ancestorsOf(item.parent), item.parent] : [];
}
