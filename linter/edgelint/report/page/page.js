// Shows what the address names.

const report = JSON.parse($("data").textContent);
let view, canvas;

const nameOf = ({ model, method, target }) => model + (method ? ` · ${method} on ${target}` : "");
const paragraphs = (lines) => lines.filter(Boolean).map((line) => html("p", {}, line));

function openView(given) {
  const nodes = nodesOf(given);
  const byName = new Map(nodes.map((node) => [node.name, node]));
  const named = (names) => names.map((name) => byName.get(name)).filter(Boolean);
  const findings = given.findings.map((finding) => ({ ...finding, nodes: named(finding.nodes) }));
  findings.forEach((finding) => finding.nodes.forEach((node) => node.findings.push(finding)));
  named(given.changedNodes).forEach((node) => (node.isChanged = true));
  const shrunk = new Set(given.shrunkModules);
  nodes.forEach((node) => (node.isBesideALoss = shrunk.has(node.module)));
  view = { ...given, given, nodes, named, findings, root: foldByModule(nodes), total: given.nanoseconds };
  $("search").value = "";
  $("changed-key").hidden = !given.changes.length;
  show("summary", paragraphs([...given.summary, ...report.notices]));
  show("changes", changeList(view));
  show("noise", noiseChart(view));
  show("time", timeChart(view));
  show("bytes", bytesChart(view));
  show("arena", arenaChart(view));
  show("list", listOf(view, ""));
  canvas = new Canvas(view, (node) => (location.hash = linkTo(view, { node: node.name })));
}

function within(pattern) {
  const wanted = pattern.split(".");
  return view.nodes.filter(({ module }) => {
    const parts = module.split(".");
    return wanted.every((part, depth) => part === parts[depth] || (part === "*" && /^\d+$/.test(parts[depth])));
  });
}

function select(asked) {
  const finding = view.findings.find((each) => each.id === asked.finding);
  const [node] = view.named([asked.node]);
  const change = Object.hasOwn(view.changes, asked.change ?? "") && view.changes[asked.change];
  const lostFrom = new Set(change?.modules);
  const nodes = finding?.nodes ?? (node ? [node] : asked.module ? within(asked.module) : change?.nodes
    ? [...view.named(change.nodes), ...view.nodes.filter((each) => lostFrom.has(each.module))] : []);
  const details = finding ? ofFinding(finding) : node ? ofNode(node, view) : nodes.length ? ofNodes(asked.module ?? change.text, nodes, view) : null;
  const close = html("a", { class: "close", href: linkTo(view), "aria-label": "Close the details" }, "×");
  show("details", details ? [close, ...details] : html("p", { class: "faint" }, KEYS));
  $("details").classList.toggle("filled", Boolean(details));
  $("details").scrollTop = 0;
  canvas.choose(nodes, Boolean(finding || node || change?.nodes?.length));
  markCurrent();
  if (change?.chart) $(change.chart).scrollIntoView({ block: "nearest" });
  document.title = [finding && titleOf(finding), node?.name, asked.module, nameOf(view), "edgelint"].filter(Boolean).join(" – ");
}

function navigate() {
  const asked = address();
  const isAlone = !location.hash && report.overview.rows.length === 1;
  const index = isAlone ? report.views.length - 1 : report.views.findIndex((each) => WHERE.every((key) => each[key] === asked[key]));
  $("view").selectedIndex = index + 1;
  $("model").hidden = $("search").hidden = index < 0;
  $("models").hidden = index >= 0;
  if (index >= 0) {
    if (view?.given !== report.views[index]) openView(report.views[index]);
    return select(asked);
  }
  view = null;
  document.title = `${report.tally} – edgelint`;
  show("summary", paragraphs([report.tally, ...report.notices]));
  show("models", overview(report));
}

function onKey(event) {
  if (!view || event.ctrlKey || event.metaKey || event.altKey || event.target === $("view")) return;
  const clear = () => {
    $("search").value = "";
    $("search").blur();
    show("list", listOf(view, ""));
    replaceAddress(linkTo(view));
  };
  const move = $("canvas").contains(event.target) ? (by) => canvas.walk(by) : $("list").contains(event.target) && step;
  const keys = event.target === $("search") ? { Escape: clear, Enter: () => step(1), ArrowDown: () => step(1) } : {
    Escape: clear,
    "/": () => $("search").focus(),
    j: () => step(1),
    k: () => step(-1),
    "+": () => canvas.scale(1.25),
    "-": () => canvas.scale(0.8),
    ...(move && { ArrowDown: () => move(1), ArrowUp: () => move(-1) }),
  };
  if (!Object.hasOwn(keys, event.key)) return;
  event.preventDefault();
  keys[event.key]();
}

function switchTheme() {
  const { style } = document.documentElement;
  const isDark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = isDark ? "light" : "dark";
}

const links = ["#overview", ...report.views.map((each) => linkTo(each))];
fill($("view"), { change: () => (location.hash = links[$("view").selectedIndex]) },
  ["Overview", ...report.views.map(nameOf)].map((name) => html("option", {}, name)));
fill($("search"), { input: () => (show("list", listOf(view, $("search").value)), markCurrent()) }, []);
fill($("theme"), { click: switchTheme }, []);
fill($("fold"), { click: () => (canvas.fold(), replaceAddress(linkTo(view))) }, []);
fill($("smaller"), { click: () => canvas.scale(0.8) }, []);
fill($("larger"), { click: () => canvas.scale(1.25) }, []);
addEventListener("keydown", onKey);
addEventListener("hashchange", navigate);
navigate();
