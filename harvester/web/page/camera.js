// Pans and zooms a sheet inside a frame, by mouse, touch and wheel.

const [SMALLEST, SMALLEST_READABLE, LARGEST] = [0.15, 0.7, 1.6];
const MARGIN = 28;

export class Camera {
  x = 0;
  y = 0;
  scale = 1;

  constructor(frame, sheet) {
    Object.assign(this, { frame, sheet });
    frame.addEventListener("wheel", (event) => this.#wheel(event), { passive: false });
    frame.addEventListener("pointerdown", (event) => this.#drag(event));
    sheet.addEventListener("focusin", ({ target }) => target.matches(":focus-visible") && this.reveal(target));
  }

  pan(right, down) {
    this.x += right;
    this.y += down;
    this.sheet.style.transform = `translate(${Math.round(this.x)}px, ${Math.round(this.y)}px) scale(${this.scale})`;
  }

  zoom(factor, x = this.frame.clientWidth / 2, y = this.frame.clientHeight / 2) {
    const before = this.scale;
    this.scale = clamp(before * factor, SMALLEST, LARGEST);
    this.pan((x - this.x) * (1 - this.scale / before), (y - this.y) * (1 - this.scale / before));
  }

  /** Shows all of `area`. With a `centre`, it rather stays readable, and shows as much as it can around that. */
  fit(area, centre) {
    const [width, height] = [this.frame.clientWidth - 2 * MARGIN, this.frame.clientHeight - 3 * MARGIN];
    this.scale = clamp(Math.min(width / area.width, height / area.height), centre ? SMALLEST_READABLE : SMALLEST, 1);
    const along = (room, start, size, wanted) => {
      const spare = room - size * this.scale;
      const offset = spare >= 0 ? spare / 2 : clamp(room / 2 - (wanted - start) * this.scale, spare, 0);
      return MARGIN + offset - start * this.scale;
    };
    this.x = along(width, area.left, area.width, centre ? centre.left + centre.width / 2 : area.left);
    this.y = along(height, area.top, area.height, centre ? centre.top + centre.height / 2 : area.top);
    this.pan(0, 0);
  }

  reveal(element) {
    const [inner, outer] = [element.getBoundingClientRect(), this.frame.getBoundingClientRect()];
    const shift = (start, end) =>
      Math.max(outer[start] + MARGIN - inner[start], Math.min(0, outer[end] - 2 * MARGIN - inner[end]));
    this.pan(shift("left", "right"), shift("top", "bottom"));
  }

  #wheel(event) {
    event.preventDefault();
    const { left, top } = this.frame.getBoundingClientRect();
    if (!event.ctrlKey && !event.metaKey) this.pan(-event.deltaX, -event.deltaY);
    else this.zoom(Math.exp(-clamp(event.deltaY, -25, 25) / 120), event.clientX - left, event.clientY - top);
  }

  #drag(first) {
    if (first.button !== 0 || first.target.closest("button, input, a")) return;
    let last = first;
    const move = (event) => {
      this.pan(event.clientX - last.clientX, event.clientY - last.clientY);
      last = event;
    };
    this.frame.setPointerCapture(first.pointerId);
    this.frame.addEventListener("pointermove", move);
    this.frame.addEventListener("lostpointercapture", () => this.frame.removeEventListener("pointermove", move), {
      once: true,
    });
  }
}

const clamp = (value, least, most) => Math.min(Math.max(value, least), most);
