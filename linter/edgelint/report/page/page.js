// Ties the list, the graph and the details together.

const report = JSON.parse($("data").textContent);
const pages = report.models.flatMap((model) =>
  (model.views.length ? model.views : [{ nodes: [], texts: [], bytes: [] }]).map((picture) => ({ model, picture })));
const MOST_RESULTS = 50;
const KEYS = "Click a module to open it, or a node or a finding for its details. Keys: / searches, j and k step through the list, Tab and Enter walk the graph, + and − zoom, Esc clears.";
let view, zoom = 1;

function openView(index) {
  const { model, picture } = pages[index];
  const nodes = nodesOf(picture);
  const byName = new Map(nodes.map((node) => [node.name, node]));
  const findings = model.findings
    .filter(({ programs }) => !programs.length || programs.includes(picture.program))
    .map((finding) => ({ ...finding, nodes: finding.nodes.map((name) => byName.get(name)).filter(Boolean) }));
  findings.forEach((finding) => finding.nodes.forEach((node) => node.findings.push(finding)));
  view = { ...picture, nodes, findings, root: foldByModule(nodes), total: picture.nanoseconds };
  const cut = picture.leftOut && `The last ${counted(picture.leftOut, "node")} are not drawn.`;
  show("summary", [...model.summary, ...report.notices, cut].filter(Boolean).map((line) => html("p", {}, line)));
  show("changes", model.changes.length ? [html("h2", {}, "What changed"), html("pre", {}, model.changes.join("\n"))] : []);
  show("time", timeChart(view, choose));
  show("noise", noiseChart(view, choose));
  show("bytes", bytesChart(view));
  show("arena", arenaChart(view, choose));
  fold();
  list();
}

// Opens the outermost modules, as far as it takes to show more than a wrapper.
function fold() {
  view.open = new Set();
  for (let item = view.root; item?.children; ) {
    view.open.add(item);
    const whole = item.nodes.length;
    item = item.children.find((child) => child.nodes?.length > whole * 0.6 && !/ more like /.test(child.label));
  }
  clear();
}

function clear() {
  view.chosen = new Set();
  show("details", html("p", { class: "faint" }, KEYS));
  draw();
}

function draw(centre) {
  show("canvas", drawGraph(view, zoom, act));
  $(centre?.id)?.scrollIntoView({ block: "center", inline: "center" });
}

function act(item) {
  if (item.children) view.open.delete(item) || view.open.add(item);
  else describe(item);
  draw(item);
  $(item.id).focus({ preventScroll: true });
}

function choose(nodes) {
  view.chosen = new Set(nodes);
  if (nodes.length) ancestorsOf(nodes[0]).forEach((group) => view.open.add(group));
  draw(nodes[0]);
}

const fact = (name, text) => text && html("p", {}, html("span", { class: "faint" }, `${name}: `), text);

function describe(node) {
  const places = { delegate: "in the delegate", cpu: "on the CPU", mixed: "partly on the CPU", free: "as no kernel" };
  view.chosen = new Set([node]);
  show("details",
    html("h2", {}, `${node.label} (${node.name})`),
    node.line && html("pre", {}, node.line),
    fact("Module", node.module),
    fact("Takes", node.inputs),
    fact("Gives", node.outputs),
    fact("Runs", places[node.place]),
    fact("Why", node.refusal),
    fact("Time", view.total && percent(node.time / view.total)),
    node.findings.map(findingEntry));
}

function explain(finding) {
  show("details",
    html("h2", {}, `${finding.severity}[${finding.rule}]`),
    html("p", {}, finding.message),
    finding.line && html("pre", {}, finding.line),
    fact("Cost", finding.cost),
    fact("Fix", finding.help));
  choose(finding.nodes);
}

function entry(kind, title, text, select) {
  const click = ({ currentTarget }) => {
    $("list").querySelector("[aria-current]")?.removeAttribute("aria-current");
    currentTarget.setAttribute("aria-current", "true");
    select();
  };
  return html("button", { class: `entry ${kind}`, click }, html("b", {}, title), text);
}

function findingEntry(finding) {
  const change = finding.change ? ` · ${finding.change}` : "";
  const title = `${finding.isMinor ? "" : "▲ "}${finding.severity}[${finding.rule}]${change}`;
  return entry(finding.severity, title, finding.message, () => explain(finding));
}

function list() {
  const words = $("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const fits = (...texts) => words.every((word) => texts.some((text) => text.toLowerCase().includes(word)));
  const findings = view.findings.filter((each) => fits(each.rule, each.message, each.line));
  const nodes = words.length ? view.nodes.filter((each) => fits(each.name, each.label, each.module)) : [];
  const nodeEntry = (node) => entry("", node.name, node.module, () => (describe(node), choose([node])));
  show("list",
    html("h2", {}, counted(findings.length, "finding")), findings.slice(0, 1000).map(findingEntry),
    words.length ? html("h2", {}, counted(nodes.length, "node")) : null, nodes.slice(0, MOST_RESULTS).map(nodeEntry));
}

function step(by) {
  const entries = [...$("list").querySelectorAll(".entry")];
  const next = entries[entries.findIndex((each) => each.hasAttribute("aria-current")) + by];
  next?.focus();
  next?.click();
}

function scale(by) {
  zoom = Math.min(Math.max(zoom * by, 0.1), 3);
  draw([...view.chosen][0]);
}

function onKey(event) {
  const anywhere = { Escape: () => (($("search").value = ""), $("search").blur(), list(), clear()) };
  const keys = event.target === $("search")
    ? { ...anywhere, Enter: () => step(1) }
    : { ...anywhere, "/": () => $("search").focus(), j: () => step(1), k: () => step(-1), "+": () => scale(1.25), "-": () => scale(0.8) };
  if (!Object.hasOwn(keys, event.key) || event.ctrlKey || event.metaKey || event.target === $("view")) return;
  event.preventDefault();
  keys[event.key]();
}

fill($("theme"), {
  click() {
    const { style } = document.documentElement;
    const isDark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    style.colorScheme = isDark ? "light" : "dark";
  },
}, []);

if (pages.length) {
  const nameOf = ({ model, picture }) => model.path + (picture.program ? ` · ${picture.program} on ${picture.target}` : "");
  fill($("view"), { change: () => openView($("view").selectedIndex) }, pages.map((each) => html("option", {}, nameOf(each))));
  fill($("search"), { input: list }, []);
  fill($("fold"), { click: fold }, []);
  fill($("smaller"), { click: () => scale(0.8) }, []);
  fill($("larger"), { click: () => scale(1.25) }, []);
  document.addEventListener("keydown", onKey);
  openView(0);
} else {
  show("summary", [report.tally, ...report.notices].map((line) => html("p", {}, line)));
}
