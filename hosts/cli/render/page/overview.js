// A strip beside the graph that shows all of it, squeezed, and moves the view when it is dragged.
import { html, svg } from "./dom.js";
import { boundsOf } from "./drawing.js";

const LEAST_REDUCTION = 10; // A small graph does not fill the strip.

export class Overview {
  element = html("div", {
    class: "overview",
    pointerdown: (event) => this.#onPress(event),
    pointermove: (event) => this.#follow(event),
  });
  #window = svg("rect", { class: "window" });

  constructor(viewport) {
    this.viewport = viewport;
  }

  // Gives each box a `mark`.
  show(drawing, boxes) {
    for (const box of boxes) {
      const { left, top, width, height } = boundsOf(box);
      const properties = { x: left, y: top, width, height, class: box.element.className };
      box.mark = svg("rect", properties);
      for (const name of ["--colour", "--heat"]) {
        box.mark.style.setProperty(name, box.element.style.getPropertyValue(name));
      }
    }
    const marks = boxes.map((box) => box.mark);
    const frame = {
      viewBox: `0 0 ${drawing.width} ${drawing.height}`,
      preserveAspectRatio: "none",
    };
    const picture = html("div", { style: { height: `${drawing.height / LEAST_REDUCTION}px` } });
    picture.append(svg("svg", frame, marks), svg("svg", frame, this.#window));
    this.element.replaceChildren(picture);
  }

  update() {
    const { visible } = this.viewport;
    this.#window.setAttribute("x", visible.left);
    this.#window.setAttribute("y", visible.top);
    this.#window.setAttribute("width", visible.width);
    this.#window.setAttribute("height", visible.height);
  }

  #onPress(event) {
    this.element.setPointerCapture(event.pointerId);
    this.#follow(event);
  }

  #follow(event) {
    if (!this.element.hasPointerCapture(event.pointerId)) return;
    const { left, top, width, height } = this.element.firstChild.getBoundingClientRect();
    const { drawing, visible } = this.viewport;
    const across = visible.width >= drawing.width ? 0.5 : (event.clientX - left) / width;
    this.viewport.centreOn(
      across * drawing.width,
      ((event.clientY - top) / height) * drawing.height,
    );
  }
}
