// The drawing as the reader has it: what is open, selected and in view. Only opening and folding lay it out anew.

const LEAST_FITTED_ZOOM = 0.6;

class Canvas {
  constructor(view, select) {
    Object.assign(this, { view, select, zoom: 1, chosen: new Set(), peeked: new Set(), drawn: null });
    this.fold();
  }

  // Opens the outermost modules, as far as it takes to show more than a wrapper.
  fold() {
    this.opened = new Set();
    this.peeked = new Set();
    for (let item = this.view.root; item?.children; ) {
      this.opened.add(item);
      const whole = item.nodes.length;
      item = item.children.find((child) => child.nodes?.length > whole * 0.6 && !child.isRepeats);
    }
    this.draw();
    this.reveal(this.boxes()[0], "start");
  }

  draw() {
    const open = new Set([...this.opened, ...this.peeked]);
    const key = [...open].map((each) => each.id).sort().join();
    if (key !== this.drawn) {
      this.drawn = key;
      this.items = new Map();
      show("canvas", drawGraph(this.view, open, this.items, (item) => this.act(item)));
      this.resize();
    }
    const isChosen = (item) => (item.nodes ?? [item]).some((node) => this.chosen.has(node));
    this.boxes().forEach((box) => box.classList.toggle("chosen", isChosen(this.items.get(box.id))));
    this.stopAt($("canvas").querySelector(".chosen") ?? this.boxes()[0]);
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
    this.draw();
    if (wasOpen) this.reveal($(item.id), "center");
    else this.fit(item);
    this.stopAt($(item.id));
    $(item.id).focus({ preventScroll: true });
  }

  fit(group) {
    const { width, height } = $(`frame-${group.id}`).getBBox();
    const fitted = Math.min(($("canvas").clientWidth - 24) / width, ($("canvas").clientHeight - 24) / height);
    this.zoom = Math.min(this.zoom, Math.max(fitted, LEAST_FITTED_ZOOM));
    this.resize();
    const first = this.boxes().find((box) => ancestorsOf(this.items.get(box.id)).includes(group));
    if (fitted >= LEAST_FITTED_ZOOM) this.reveal($(`frame-${group.id}`), "center");
    else this.reveal(first, "start");
  }

  // What an earlier selection opened is folded again. A module that is selected whole stays one box.
  choose(nodes, showsTheNode) {
    this.chosen = new Set(nodes);
    const around = nodes.length ? ancestorsOf(nodes[0]) : [];
    this.peeked = new Set(around.filter((group, depth) => !depth || showsTheNode || group.nodes.some((node) => !this.chosen.has(node))));
    this.draw();
    const item = nodes.length && [...around, nodes[0]].find((each) => $(each.id)?.matches(".box"));
    if (!item) return;
    this.stopAt($(item.id));
    this.reveal($(item.id), document.activeElement === $(item.id) ? "nearest" : "center");
  }

  // Only the canvas scrolls, so that the page stays where it is.
  reveal(element, where) {
    if (!element) return;
    const [box, frame] = [element, $("canvas")].map((each) => each.getBoundingClientRect());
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
    const [x, y] = middle.map((each) => (each * this.zoom) / before);
    canvas.scrollTo(x - canvas.clientWidth / 2, y - canvas.clientHeight / 2);
  }

  resize() {
    const drawing = $("canvas").querySelector("svg");
    if (!drawing) return;
    for (const side of ["width", "height"]) drawing.setAttribute(side, drawing.viewBox.baseVal[side] * this.zoom);
  }
}
