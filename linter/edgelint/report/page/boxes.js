// Links up the nodes and groups of one view, which arrive as rows.

function boxesOf({ nodes, groups, texts }) {
  const captionOf = (numbers) => {
    const [place, title, note, flag] = numbers.map((number) => texts[number]);
    return { place, title, note, flag, isChanged: flag.includes("✱") };
  };
  const inPairs = (numbers) => numbers.flatMap((number, index) => (index % 2 ? [] : [[texts[number], texts[numbers[index + 1]]]]));
  const items = [
    ...nodes.map(([name, caption, sources, label, line, facts, findings]) =>
      ({ name, caption: captionOf(caption), sources, label: texts[label], line: texts[line], facts: inPairs(facts), findings })),
    ...groups.map((group) => ({ ...group, caption: captionOf(group.caption) })),
  ];
  items.forEach((item, number) => (item.id = `box${number}`));
  // A group comes after its parent, so its nodes are known by the time that the parent needs them.
  for (const group of items.slice(nodes.length).reverse()) {
    group.children = group.children.map((number) => items[number]);
    group.children.forEach((child) => (child.parent = group));
    group.nodes = group.children.flatMap((child) => child.nodes ?? [child]);
  }
  return { nodes: items.slice(0, nodes.length), groups: items.slice(nodes.length), root: items[nodes.length] };
}

function ancestorsOf(item) {
  return item.parent ? [...ancestorsOf(item.parent), item.parent] : [];
}
