// Draws a scene: cards first, to measure them, then their places, then the wires.

import { Camera } from "page/camera.js";
import { card, foldedCard } from "page/cards.js";
import { byKey, fill, h, keepingFocus, svg } from "page/dom.js";
import { foldLanes } from "page/folds.js";
import { neighbour } from "page/keys.js";
import { iconButton } from "page/parts.js";
import { bounds, place } from "page/positions.js";
import { bundle, drawWires } from "page/wires.js";

const ZOOM = 1.25;

export class Canvas {
  lanes = [];
  wires = [];

  constructor() {
    this.sheet = h("div.sheet");
    const zooms = h(
      "div.zooms",
      null,
      iconButton("plus", "Zoom in", () => this.camera.zoom(ZOOM)),
      iconButton("minus", "Zoom out", () => this.camera.zoom(1 / ZOOM)),
      iconButton("fit", "Show everything", () => this.fitAll()),
    );
    const onkeydown = (event) => this.#press(event);
    this.element = h(
      "div.canvas",
      { role: "group", "aria-label": "Lineage graph", tabindex: -1, onkeydown },
      this.sheet,
      zooms,
    );
    this.camera = new Camera(this.element, this.sheet);
    addEventListener("beforeprint", () => this.element.isConnected && this.fitAll());
  }

  /** What has the focus stays where it is on the screen, however the rest moves. */
  draw(scene) {
    this.home = scene.chosen ?? scene.graph.starts[0];
    const focused = this.sheet.contains(document.activeElement) ? document.activeElement : null;
    const anchors = [focused, ...(focused?.closest(".card").querySelectorAll("[data-key]") ?? [])].filter(Boolean);
    const before = anchors.map((anchor) => ({ key: anchor.dataset.key, ...anchor.getBoundingClientRect().toJSON() }));
    keepingFocus(this.sheet, () => {
      this.#layOut(scene);
      // A button that has done its work may be gone. Then another of its card stands in.
      const anchor = before.find(({ key }) => byKey(this.sheet, key));
      if (!anchor) return;
      const element = byKey(this.sheet, anchor.key);
      const { left, top } = element.getBoundingClientRect();
      this.camera.pan(anchor.left - left, anchor.top - top);
      element.focus({ preventScroll: true });
    });
  }

  fitAll() {
    this.camera.fit(bounds(this.lanes.flat()));
  }

  fitAround(dataset) {
    this.camera.fit(bounds(this.lanes.flat()), bounds([this.boxOf.get(dataset)]));
  }

  elementOf({ dataset, column }) {
    return this.boxOf.get(dataset).port(column).element;
  }

  #layOut(scene) {
    this.boxOf = new Map();
    const box = (element, datasets) => {
      const made = new Box(element);
      for (const dataset of datasets) this.boxOf.set(dataset, made);
      return made;
    };
    this.lanes = foldLanes(scene).map((lane) => [
      ...lane.cards.map((dataset) => box(card(dataset, scene), [dataset])),
      ...(lane.folded ? [box(foldedCard(lane, scene), lane.folded)] : []),
    ]);
    const boxes = this.lanes.flat();
    const drawing = svg("svg.wires", { "aria-hidden": "true" });
    this.sheet.classList.toggle("comparing", scene.isComparing);
    fill(
      this.sheet,
      drawing,
      boxes.map((box) => box.element),
    );
    for (const box of boxes) box.measure();

    this.wires = bundle(scene, this.boxOf);
    place(this.lanes, this.wires);
    for (const { element, x, y } of boxes) element.style.translate = `${x}px ${y}px`;
    fill(drawing, drawWires(this.wires, this.lanes, scene));
  }

  #move(from, key) {
    const to = from.closest(".card") ? neighbour(from, key, this) : this.elementOf(this.home);
    to?.focus({ preventScroll: true });
  }

  #press(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const isTyping = event.target.matches("input");
    if (isTyping && event.key !== "ArrowUp" && event.key !== "ArrowDown") return;
    if (event.key === "+" || event.key === "=") this.camera.zoom(ZOOM);
    else if (event.key === "-") this.camera.zoom(1 / ZOOM);
    else if (event.key === "0") this.fitAll();
    else if (event.key.startsWith("Arrow")) this.#move(event.target, event.key);
    else return;
    event.preventDefault();
  }
}

class Box {
  constructor(element) {
    this.element = element;
  }

  measure() {
    const port = (element) => ({ box: this, element, offset: element.offsetTop + element.offsetHeight / 2 + 1 });
    this.height = this.element.offsetHeight;
    this.head = port(this.element.querySelector(".head"));
    this.rows = new Map(
      [...this.element.querySelectorAll("[data-column]")].map((row) => [row.dataset.column, port(row)]),
    );
  }

  port(column) {
    return this.rows.get(column) ?? this.head;
  }
}
