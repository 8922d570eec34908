// Turns the server's lanes and order into pixels, for boxes whose heights are known only once they are drawn.

export const WIDTH = 228;
export const BETWEEN_LANES = 84;
export const BETWEEN_BOXES = 22;

const SWEEPS = 4;

/** Gives each box of `{ height, neighbours }` an `x` and a `y`, level with its neighbours where there is room. */
export function place(lanes) {
  lanes.forEach((boxes, lane) => {
    stack(boxes, boxes.map(() => 0));
    for (const box of boxes) Object.assign(box, { lane, x: lane * (WIDTH + BETWEEN_LANES) });
  });
  for (let sweep = 0; sweep < SWEEPS; sweep++) {
    for (const boxes of sweep % 2 ? lanes.toReversed() : lanes) stack(boxes, boxes.map(levelWithNeighbours));
  }
}

/** The height nearest to `y` at which a wire can cross a lane without passing behind a box. */
export function passage(boxes, y) {
  const margin = BETWEEN_BOXES / 2;
  const box = boxes.find((box) => y > box.y - margin && y < box.y + box.height + margin);
  if (!box) return y;
  return y < middle(box) ? box.y - margin : box.y + box.height + margin;
}

export function bounds(boxes) {
  const [left, top] = [Math.min(...boxes.map((box) => box.x)), Math.min(...boxes.map((box) => box.y))];
  const right = Math.max(...boxes.map((box) => box.x + WIDTH));
  return { left, top, width: right - left, height: Math.max(...boxes.map((box) => box.y + box.height)) - top };
}

const middle = (box) => box.y + box.height / 2;

function levelWithNeighbours(box) {
  const others = [...box.neighbours];
  return others.length ? others.reduce((sum, other) => sum + middle(other), 0) / others.length : middle(box);
}

/** Boxes that would overlap form a block, which stands where its members want to be on average. */
function stack(boxes, middles) {
  const blocks = [];
  boxes.forEach((box, at) => {
    let block = { boxes: [box], top: middles[at] - box.height / 2, height: box.height + BETWEEN_BOXES };
    while (blocks.length > 0 && blocks.at(-1).top + blocks.at(-1).height > block.top) block = join(blocks.pop(), block);
    blocks.push(block);
  });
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
