// Shows what the address names.

const report = JSON.parse($("data").textContent);
let view, canvas;

const nameOf = ({ model, method, target }) => model + (method ? ` · ${method} on ${target}` : "");
const paragraphs = (lines) => lines.filter(Boolean).map((line) => html("p", {}, line));

function openView(given) {
  view = { ...given, given, ...boxesOf(given), findings: new Map(given.findings.map((finding) => [finding.id, finding])) };
  $("search").value = "";
  $("changed-key").hidden = !given.sections.some(({ id }) => id === "changes");
  show("summary", paragraphs([...given.summary, ...report.notices]));
  show("charts", given.sections.map((section) => sectionOf(view, section)));
  show("list", listOf(view, ""));
  canvas = new Canvas(view, (node) => (location.hash = linkTo(view, { node: node.name })));
}

function select(asked) {
  const finding = view.findings.get(asked.finding);
  const node = view.nodes.find(({ name }) => name === asked.node);
  const selection = view.selections.find(({ kind, key }) => asked[kind] === key);
  const section = view.sections.find(({ id }) => id === asked.section);
  const nodes = node ? [node] : ((finding ?? selection)?.nodes ?? []).map((number) => view.nodes[number]);
  const title = finding?.title ?? (node ? `${node.label} (${node.name})` : selection?.title);
  const details = finding ? ofFinding(finding) : title && ofNodes(title, node ?? selection, view);
  const close = html("a", { class: "close", href: linkTo(view), "aria-label": "Close the details" }, "×");
  show("details", details ? [close, ...details] : html("p", { class: "faint" }, KEYS));
  $("details").classList.toggle("filled", Boolean(details));
  $("details").scrollTop = 0;
  const toggled = history.state && canvas.restore(history.state);
  history.replaceState(canvas.state, "");
  canvas.choose(nodes, !["module", "group"].includes(selection?.kind));
  if (toggled) canvas.showGroup(toggled);
  markCurrent();
  for (const { id } of view.sections) $(id).classList.toggle("chosen", id === section?.id);
  if (section) $(section.id).scrollIntoView({ block: "nearest" });
  document.title = [title ?? section?.title, nameOf(view), "edgelint"].filter(Boolean).join(" – ");
}

function navigate() {
  const asked = address();
  const isAlone = !location.hash && report.overview.rows.length === 1;
  const index = isAlone ? report.views.length - 1 : report.views.findIndex((given) => WHERE.every((key) => given[key] === asked[key]));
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

const links = ["#overview", ...report.views.map((given) => linkTo(given))];
fill($("view"), { change: () => (location.hash = links[$("view").selectedIndex]) },
  ["Overview", ...report.views.map(nameOf)].map((name) => html("option", {}, name)));
fill($("search"), { input: () => (show("list", listOf(view, $("search").value)), markCurrent()) }, []);
fill($("theme"), { click: switchTheme }, []);
fill($("fold"), { click: () => (canvas.foldAll(), navigate()) }, []);
fill($("smaller"), { click: () => canvas.scale(0.8) }, []);
fill($("larger"), { click: () => canvas.scale(1.25) }, []);
addEventListener("keydown", onKey);
addEventListener("hashchange", navigate);
addEventListener("popstate", navigate);
navigate();
