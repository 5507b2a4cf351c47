// The drawing as the reader has it: what is open, selected and in view. Only opening and folding lay it out anew.

class Canvas {
  constructor(view, select) {
    Object.assign(this, { view, select, zoom: 1, chosen: new Set(), peeked: new Set(), drawn: null, current: view.root });
    this.opened = new Set(view.groups.filter((group) => group.isOpenAtFirst));
    this.draw();
    this.reveal(this.boxes()[0], "start");
  }

  get state() {
    return { open: [...this.opened].map((group) => group.id) };
  }

  // Back and Forward bring what was open then.
  restore({ open }) {
    const wanted = new Set(this.view.groups.filter((group) => open.includes(group.id)));
    const other = this.view.groups.findLast((group) => wanted.has(group) !== this.opened.has(group));
    this.opened = wanted;
    return other;
  }

  foldAll() {
    this.opened = new Set(this.view.groups.filter((group) => group.isOpenAtFirst));
    Object.assign(this, { peeked: new Set(), current: this.view.root });
    history.pushState(this.state, "", linkTo(this.view));
    this.draw();
    this.reveal(this.boxes()[0], "start");
  }

  draw() {
    const open = new Set([...this.opened, ...this.peeked]);
    const key = [...open].map((group) => group.id).sort().join();
    const focused = $("canvas").contains(document.activeElement) && this.items?.get(document.activeElement.id);
    if (key !== this.drawn) {
      this.drawn = key;
      this.items = new Map();
      show("canvas", drawGraph(this.view, open, this.items, (item) => this.act(item)));
      this.resize();
    }
    const isChosen = (item) => (item.nodes ?? [item]).some((node) => this.chosen.has(node));
    this.boxes().forEach((box) => box.classList.toggle("chosen", isChosen(this.items.get(box.id))));
    this.stopAt($("canvas").querySelector(".chosen") ?? this.boxes()[0]);
    if (focused) this.focus(focused);
    // These stay in view, however far the reader has scrolled into a long module.
    const around = [...ancestorsOf(this.current), this.current].filter((group) => open.has(group) && !group.isOpenAtFirst && $(group.id));
    show("open", around.map((group) =>
      html("button", { type: "button", "aria-label": `Fold ${group.label}`, click: () => this.act(group) }, foldLabelOf(group))));
  }

  // What stands for an item in the drawing: itself, or the folded group that it is in.
  elementOf(item) {
    return [...ancestorsOf(item), item].map((part) => $(part.id)).findLast(Boolean) ?? this.boxes()[0];
  }

  focus(item) {
    this.stopAt(this.elementOf(item));
    this.elementOf(item)?.focus({ preventScroll: true });
  }

  boxes() {
    return [...$("canvas").querySelectorAll(".box")];
  }

  // Tab stops at one box only, and the arrows go to the others.
  stopAt(element) {
    $("canvas").querySelector('[tabindex="0"]')?.setAttribute("tabindex", -1);
    element?.setAttribute("tabindex", 0);
  }

  walk(by) {
    const stops = [...$("canvas").querySelectorAll("[role=button]")].sort((a, b) => a.dataset.top - b.dataset.top);
    const next = stops[stops.indexOf(document.activeElement) + by];
    if (!next) return;
    this.stopAt(next);
    next.focus({ preventScroll: true });
    this.reveal(next, "nearest");
  }

  act(item) {
    if (!item.children) return this.select(item);
    const wasOpen = [this.opened.delete(item), this.peeked.delete(item)].includes(true);
    ancestorsOf(item).forEach((group) => this.opened.add(group));
    if (!wasOpen) this.opened.add(item);
    history.pushState(this.state, "");
    this.showGroup(item);
  }

  // The zoom is the reader's alone. An open group is shown from its top, where its button is.
  showGroup(group) {
    this.current = group;
    this.draw();
    const frame = $(`frame-${group.id}`);
    const fits = frame?.getBoundingClientRect().width <= $("canvas").clientWidth;
    this.reveal(fits ? frame : this.elementOf(group), frame ? "start" : "center");
    this.focus(group);
  }

  // What an earlier selection opened is folded again. A module that is selected whole stays one box.
  choose(nodes, showsTheNode) {
    this.chosen = new Set(nodes);
    const around = nodes.length ? ancestorsOf(nodes[0]) : [];
    this.peeked = new Set(around.filter((group, depth) => !depth || showsTheNode || group.nodes.some((node) => !this.chosen.has(node))));
    this.current = nodes[0] ?? this.current;
    this.draw();
    if (!nodes.length) return;
    const element = this.elementOf(nodes[0]);
    this.stopAt(element);
    this.reveal(element, document.activeElement === element ? "nearest" : "center");
  }

  // Only the canvas scrolls, so that the page stays where it is.
  reveal(element, where) {
    if (!element) return;
    const [box, frame] = [element, $("canvas")].map((part) => part.getBoundingClientRect());
    const isInside = box.top >= frame.top && box.bottom <= frame.bottom && box.left >= frame.left && box.right <= frame.right;
    if (where === "nearest" && isInside) return;
    const down = where === "start" ? box.top - frame.top - 48 : (box.top + box.bottom - frame.top - frame.bottom) / 2;
    $("canvas").scrollBy((box.left + box.right - frame.left - frame.right) / 2, down);
  }

  scale(by) {
    const canvas = $("canvas");
    const before = this.zoom;
    const middle = [canvas.scrollLeft + canvas.clientWidth / 2, canvas.scrollTop + canvas.clientHeight / 2];
    this.zoom = Math.min(Math.max(before * by, 0.1), 3);
    this.resize();
    const [x, y] = middle.map((place) => (place * this.zoom) / before);
    canvas.scrollTo(x - canvas.clientWidth / 2, y - canvas.clientHeight / 2);
  }

  resize() {
    const drawing = $("canvas").querySelector("svg");
    if (!drawing) return;
    for (const side of ["width", "height"]) drawing.setAttribute(side, drawing.viewBox.baseVal[side] * this.zoom);
  }
}
