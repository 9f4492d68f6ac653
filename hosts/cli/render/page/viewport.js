// Pans and zooms a drawing within a frame: by dragging, pinching, the wheel and the keyboard.
import { clamp } from "./reckon.js";

const MAX_SCALE = 2.5;
const FIRST_SCALE = 0.9;
const READABLE_SCALE = 0.65;
const FRAME_MARGIN = 32;
const DRAG_THRESHOLD = 4;
const KEY_DISTANCE = 80;
const WHEEL_ZOOM_RATE = 0.002;
const WHEEL_LINE_HEIGHT = 16;
const PAN_KEYS = { ArrowLeft: [1, 0], ArrowRight: [-1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };

export const ZOOM_STEP = 1.4;

export class Viewport {
  x = 0;
  y = 0;
  scale = 1;
  #pointers = new Map();
  #dragged = 0;

  // `onMove` is called after each change, to the view or to the frame's size.
  constructor(frame, onMove) {
    this.frame = frame;
    this.onMove = onMove;
    new ResizeObserver(onMove).observe(frame);
    frame.addEventListener("wheel", (event) => this.#onWheel(event), { passive: false });
    frame.addEventListener("keydown", (event) => this.#onKey(event));
    frame.addEventListener("pointerdown", (event) => this.#onPress(event));
    frame.addEventListener("pointermove", (event) => this.#onDrag(event));
    for (const type of ["pointerup", "pointercancel"]) {
      window.addEventListener(type, (event) => this.#pointers.delete(event.pointerId));
    }
  }

  // Starts at the top, with the whole width in view if that can still be read.
  show(drawing) {
    this.drawing = drawing;
    this.frame.replaceChildren(drawing.element);
    const across = (this.frame.clientWidth - 2 * FRAME_MARGIN) / drawing.width;
    this.scale = clamp(across, READABLE_SCALE, FIRST_SCALE);
    const visibleHeight = (this.frame.clientHeight - 2 * FRAME_MARGIN) / this.scale;
    this.centreOn(drawing.width / 2, Math.min(drawing.height, visibleHeight) / 2);
  }

  fit() {
    this.scale = this.#fittingScale();
    this.centreOn(this.drawing.width / 2, this.drawing.height / 2);
  }

  // The part of the drawing that the frame shows.
  get visible() {
    const { clientWidth, clientHeight } = this.frame;
    const { x, y, scale } = this;
    return {
      left: -x / scale,
      top: -y / scale,
      width: clientWidth / scale,
      height: clientHeight / scale,
    };
  }

  // Moves only if the bounds cannot be read where they are.
  reveal({ left, top, width, height }) {
    const { visible } = this;
    const fitsAcross = left >= visible.left && left + width <= visible.left + visible.width;
    const fitsDown = top >= visible.top && top + height <= visible.top + visible.height;
    if (fitsAcross && fitsDown && this.scale >= READABLE_SCALE) return;
    this.scale = Math.max(this.scale, FIRST_SCALE);
    const room = this.visible;
    this.centreOn(
      left + Math.min(width, room.width * 0.9) / 2,
      top + Math.min(height, room.height * 0.9) / 2,
    );
  }

  centreOn(x, y) {
    const { clientWidth, clientHeight } = this.frame;
    this.#moveTo(clientWidth / 2 - x * this.scale, clientHeight / 2 - y * this.scale);
  }

  // The point (x, y) of the frame stays where it is.
  zoom(factor, x = this.frame.clientWidth / 2, y = this.frame.clientHeight / 2) {
    const scale = clamp(this.scale * factor, this.#fittingScale() / ZOOM_STEP, MAX_SCALE);
    const ratio = scale / this.scale;
    this.scale = scale;
    this.#moveTo(x - (x - this.x) * ratio, y - (y - this.y) * ratio);
  }

  #fittingScale() {
    const across = (this.frame.clientWidth - 2 * FRAME_MARGIN) / this.drawing.width;
    const down = (this.frame.clientHeight - 2 * FRAME_MARGIN) / this.drawing.height;
    return Math.min(across, down, 1);
  }

  // The drawing always reaches the middle of the frame, so it cannot get lost.
  #moveTo(x, y) {
    const { element, width, height } = this.drawing;
    const middleX = this.frame.clientWidth / 2;
    const middleY = this.frame.clientHeight / 2;
    this.x = clamp(x, middleX - width * this.scale, middleX);
    this.y = clamp(y, middleY - height * this.scale, middleY);
    element.style.transform = `translate(${this.x}px, ${this.y}px) scale(${this.scale})`;
    this.onMove();
  }

  #zoomAtPointer(factor, { clientX, clientY }) {
    const { left, top } = this.frame.getBoundingClientRect();
    this.zoom(factor, clientX - left, clientY - top);
  }

  // Browsers report a pinch on a touchpad as the wheel with Ctrl.
  #onWheel(event) {
    event.preventDefault();
    const unit = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : WHEEL_LINE_HEIGHT;
    if (event.ctrlKey || event.metaKey) {
      this.#zoomAtPointer(Math.exp(-event.deltaY * unit * WHEEL_ZOOM_RATE), event);
    } else {
      this.#moveTo(this.x - event.deltaX * unit, this.y - event.deltaY * unit);
    }
  }

  #onKey(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key in PAN_KEYS) {
      const [across, down] = PAN_KEYS[event.key];
      this.#moveTo(this.x + across * KEY_DISTANCE, this.y + down * KEY_DISTANCE);
    }
    if (event.key === "+" || event.key === "=") this.zoom(ZOOM_STEP);
    if (event.key === "-") this.zoom(1 / ZOOM_STEP);
    if (event.key === "0") this.fit();
  }

  #onPress(event) {
    if (event.button !== 0) return;
    this.#pointers.set(event.pointerId, event);
    this.#dragged = 0;
  }

  #onDrag(event) {
    const previous = this.#pointers.get(event.pointerId);
    if (!previous) return;
    this.#pointers.set(event.pointerId, event);
    const across = event.clientX - previous.clientX;
    const down = event.clientY - previous.clientY;
    this.#dragged += Math.hypot(across, down);
    // Capturing also keeps the release from being a click on a node.
    if (this.#dragged > DRAG_THRESHOLD) this.frame.setPointerCapture(event.pointerId);

    const other = [...this.#pointers.values()].find((pointer) => pointer !== event);
    if (!other) {
      this.#moveTo(this.x + across, this.y + down);
      return;
    }
    const reach = (from) =>
      Math.hypot(from.clientX - other.clientX, from.clientY - other.clientY) + 1;
    this.#zoomAtPointer(reach(event) / reach(previous), other);
  }
}
