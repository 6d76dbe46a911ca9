// The image's overlay: markers, a line and a box, operated by mouse, touch or keyboard. Points are { x, y } in pixels.

import { ARROW_DIRECTIONS, clamp, resizeList, select, showReading } from "./dom.js";

const MIN_DRAG_DISTANCE = 6; // in CSS pixels; a shorter drag is a tap
const KEY_STEP = 0.01; // of the image's longer side, and 10 times that with Shift

export class Stage {
  #element = select("#stage");
  #size;
  #cursor;
  #boxCorner = null;
  #handlers;

  /** `handlers` has selectPoint(point), selectBox([x0, y0, x1, y1]) and moveMarker(isFinal, point). */
  constructor(handlers) {
    this.#handlers = handlers;
    const element = this.#element;
    let pressEvent = null;
    const isDrag = (event) => Math.hypot(event.x - pressEvent.x, event.y - pressEvent.y) >= MIN_DRAG_DISTANCE;
    element.onpointerdown = (event) => {
      if (event.button || event.target.closest(".marker")) return;
      pressEvent = event;
      element.setPointerCapture(event.pointerId);
    };
    element.onpointermove = (event) => {
      if (element.dataset.tool !== "box") return;
      if (pressEvent && isDrag(event)) this.#boxCorner = this.#locate(pressEvent);
      this.#previewBox(this.#locate(event));
    };
    element.onpointerup = (event) => {
      if (pressEvent && (element.dataset.tool === "box" || !isDrag(event))) this.#select(this.#locate(event));
      pressEvent = null;
    };
    element.onpointercancel = () => (pressEvent = null);
    element.onmousedown = (event) => event.preventDefault(); // a handler may have moved the focus to a text field
    element.onkeydown = (event) => {
      if (event.target !== element) return;
      if (event.key === "Enter" || event.key === " ") {
        event.preventDefault();
        this.#select({ ...this.#cursor });
      } else if (this.#moveByKey(this.#cursor, event)) {
        this.#position(select("#cursor"), this.#cursor);
        this.#previewBox(this.#cursor);
      }
    };
  }

  /** Start on an image of { width, height }. */
  reset(size) {
    this.#size = size;
    this.#cursor = { x: size.width >> 1, y: size.height >> 1 };
    this.#position(select("#cursor"), this.#cursor);
    select("#backdrop").style.setProperty("--aspect-ratio", size.width / size.height);
  }

  /** Each of `markers` is { point, kind, symbol, name, reading, remove }. Moving one changes its `point`. */
  render({ tool, markers, line, box }) {
    this.#element.dataset.tool = tool;
    if (tool !== "box") this.#boxCorner = null;
    if (!this.#boxCorner) this.#showBox(box);
    const elements = resizeList(select("#markers"), markers.length, "#marker-template");
    elements.forEach((element, index) => this.#renderMarker(element, markers[index]));
    select("#line").toggleAttribute("hidden", !line);
    for (const element of select("#line").children) {
      line?.forEach((point, index) => {
        const [x, y] = this.#normalise(point);
        element.setAttribute(`x${index + 1}`, `${100 * x}%`);
        element.setAttribute(`y${index + 1}`, `${100 * y}%`);
      });
    }
  }

  #renderMarker(element, { point, kind, symbol, name, reading, remove }) {
    const [button, label] = element.children;
    const [x, y] = this.#normalise(point);
    element.className = `marker ${kind}`;
    element.classList.toggle("on-right", x > 0.55);
    element.classList.toggle("at-top", y < 0.1);
    element.classList.toggle("at-bottom", y > 0.9);
    this.#position(element, point);
    showReading(label, reading);
    button.textContent = symbol;
    button.title = button.ariaLabel = `${name} at pixel ${point.x}, ${point.y}`;
    button.onpointerdown = (event) => button.setPointerCapture(event.pointerId);
    button.onpointermove = (event) => {
      if (!button.hasPointerCapture(event.pointerId)) return;
      Object.assign(point, this.#locate(event));
      this.#handlers.moveMarker(false, point);
    };
    button.onlostpointercapture = () => this.#handlers.moveMarker(true, point);
    button.onkeydown = (event) => {
      if (event.key === "Delete" || event.key === "Backspace") {
        this.#element.focus();
        remove();
      } else if (this.#moveByKey(point, event)) this.#handlers.moveMarker(true, point);
    };
  }

  /** With the box tool, a drag or two selections give opposite corners. */
  #select(point) {
    if (this.#element.dataset.tool !== "box") return this.#handlers.selectPoint(point);
    if (!this.#boxCorner) {
      this.#boxCorner = point;
      return this.#previewBox(point);
    }
    const box = createBox(this.#boxCorner, point);
    this.#boxCorner = null;
    this.#handlers.selectBox(box);
  }

  #previewBox(point) {
    if (this.#boxCorner) this.#showBox(createBox(this.#boxCorner, point));
  }

  #showBox(box) {
    select("#box").hidden = !box;
    if (!box) return;
    const { width, height } = this.#size;
    const insets = [box[1] / height, 1 - box[2] / width, 1 - box[3] / height, box[0] / width];
    select("#box").style.inset = insets.map((inset) => `${100 * inset}%`).join(" ");
  }

  #moveByKey(point, event) {
    const direction = ARROW_DIRECTIONS[event.key];
    if (!direction) return false;
    event.preventDefault();
    const step = Math.ceil(KEY_STEP * Math.max(this.#size.width, this.#size.height)) * (event.shiftKey ? 10 : 1);
    Object.assign(point, this.#clip(point.x + step * direction[0], point.y + step * direction[1]));
    return true;
  }

  #locate(event) {
    const { left, top, width, height } = this.#element.getBoundingClientRect();
    return this.#clip(((event.x - left) / width) * this.#size.width, ((event.y - top) / height) * this.#size.height);
  }

  #clip(x, y) {
    return { x: clamp(Math.floor(x), 0, this.#size.width - 1), y: clamp(Math.floor(y), 0, this.#size.height - 1) };
  }

  #normalise({ x, y }) {
    return [(x + 0.5) / this.#size.width, (y + 0.5) / this.#size.height];
  }

  #position(element, point) {
    [element.style.left, element.style.top] = this.#normalise(point).map((fraction) => `${100 * fraction}%`);
  }
}

function createBox(a, b) {
  return [Math.min(a.x, b.x), Math.min(a.y, b.y), Math.max(a.x, b.x) + 1, Math.max(a.y, b.y) + 1];
}
