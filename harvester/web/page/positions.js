// Turns the server's lanes and order into pixels, for boxes whose heights are known only once they are drawn.

export const WIDTH = 204;

const BETWEEN_BOXES = 20;
const [NARROWEST_GAP, WIDEST_GAP] = [60, 190];
const SWEEPS = 6;

/** Gives each box an `x` and a `y`, at which its wires run level where there is room. */
export function place(lanes, wires) {
  const links = wires.filter(({ from, to }) => from.box !== to.box);
  const ends = links.flatMap(({ from, to }) => [
    { own: from, other: to },
    { own: to, other: from },
  ]);
  const endsOf = Map.groupBy(ends, ({ own }) => own.box);
  const wantedTop = (box) => mean(endsOf.get(box)?.map(({ own, other }) => level(other) - own.offset) ?? [box.y]);
  for (const boxes of lanes) stack(boxes, () => 0);
  for (let sweep = 0; sweep < SWEEPS; sweep++) {
    for (const boxes of sweep % 2 ? lanes.toReversed() : lanes) stack(boxes, wantedTop);
  }
  let x = 0;
  lanes.forEach((boxes, lane) => {
    for (const box of boxes) Object.assign(box, { lane, x });
    // Steep wires need a wider gap to be told apart.
    const rises = links
      .filter(({ from }) => from.box.lane === lane)
      .map(({ from, to }) => Math.abs(level(to) - level(from)));
    x +=
      WIDTH +
      Math.round(
        Math.min(
          WIDEST_GAP,
          rises.reduce((gap, rise) => Math.max(gap, rise / 2), NARROWEST_GAP),
        ),
      );
  });
}

export const level = (port) => port.box.y + port.offset;

/** The height nearest to `y` at which a wire can cross a lane without passing behind a box. */
export function passage(boxes, y) {
  const margin = BETWEEN_BOXES / 2;
  const box = boxes.find((box) => y > box.y - margin && y < box.y + box.height + margin);
  if (!box) return y;
  return y < box.y + box.height / 2 ? box.y - margin : box.y + box.height + margin;
}

export function bounds(boxes) {
  const [left, top] = [Math.min(...boxes.map((box) => box.x)), Math.min(...boxes.map((box) => box.y))];
  const right = Math.max(...boxes.map((box) => box.x + WIDTH));
  return { left, top, width: right - left, height: Math.max(...boxes.map((box) => box.y + box.height)) - top };
}

const mean = (values) => values.reduce((sum, value) => sum + value) / values.length;

/** Boxes that would overlap form a block, which stands where its members want to be on average. */
function stack(boxes, wantedTop) {
  const blocks = [];
  for (const box of boxes) {
    let block = { boxes: [box], top: wantedTop(box), height: box.height + BETWEEN_BOXES };
    while (blocks.length > 0 && blocks.at(-1).top + blocks.at(-1).height > block.top) block = join(blocks.pop(), block);
    blocks.push(block);
  }
  for (let { boxes, top } of blocks) {
    for (const box of boxes) {
      box.y = Math.round(top);
      top += box.height + BETWEEN_BOXES;
    }
  }
}

function join(above, below) {
  const boxes = [...above.boxes, ...below.boxes];
  const top = (above.top * above.boxes.length + (below.top - above.height) * below.boxes.length) / boxes.length;
  return { boxes, top, height: above.height + below.height };
}
