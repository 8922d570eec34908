// Where the arrow keys lead: up and down a lane, and left and right along the wires.

const STOPS = "button.head, .row, input, footer button";

export function neighbour(element, key, { lanes, wires }) {
  const lane = lanes.findIndex((boxes) => boxes.some((box) => box.element.contains(element)));
  const from = element.closest("header")?.querySelector(".head") ?? element;
  if (key === "ArrowUp" || key === "ArrowDown") {
    const stops = stopsOf(lanes[lane]);
    return stops[stops.indexOf(from) + (key === "ArrowUp" ? -1 : 1)];
  }
  const [near, far, step] = key === "ArrowRight" ? ["from", "to", 1] : ["to", "from", -1];
  const isAway = (wire) => wire[far].box !== wire[near].box && wire[far].element.matches(STOPS);
  const wired = wires.filter((wire) => wire[near].element === from && isAway(wire)).map((wire) => wire[far].element);
  const rows = wired.filter((end) => end.matches(".row"));
  return nearest(from, [rows, wired, stopsOf(lanes[lane + step] ?? [])].find((ends) => ends.length > 0) ?? []);
}

function stopsOf(boxes) {
  return boxes.flatMap((box) => [...box.element.querySelectorAll(STOPS)]);
}

function nearest(element, others) {
  const { x, y } = element.getBoundingClientRect();
  const distance = (other) => Math.hypot(other.getBoundingClientRect().x - x, other.getBoundingClientRect().y - y);
  return others.toSorted((one, other) => distance(one) - distance(other))[0];
}
