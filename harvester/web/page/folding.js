// Decides what is drawn of a large graph: a few cards in each lane, and a few rows in each card.

import { holds } from "page/words.js";

const FEW_CARDS = 8;
export const FEW_ROWS = 12;

/** How far the user has opened one lane or card. */
export class Opening {
  text = "";
  more = 0;
  isOpen = undefined;
}

/**
 * Gives lanes of `{ number, cards, folded, matches }`. They are filled from the start outwards, so that what is drawn
 * hangs together.
 */
export function foldLanes(datasets, scene) {
  const numbers = [...new Set(datasets.map((dataset) => dataset.lane))].sort((one, other) => one - other);
  const centre = scene.graph.starts[0]?.dataset.lane ?? 0;
  const [drawn, beside, lanes] = [new Set(), new Set(), new Map()];
  for (const number of numbers.toSorted((one, other) => Math.abs(one - centre) - Math.abs(other - centre))) {
    const { text, more } = scene.opening(number);
    const all = datasets.filter((dataset) => dataset.lane === number);
    const matches = all.filter((dataset) => holds(dataset.dataset, text));
    const limit = all.length <= FEW_CARDS + 1 ? all.length : FEW_CARDS + more;
    const merit = (dataset) => 4 * Boolean(dataset.change) + 2 * scene.path.nodes.has(dataset) + beside.has(dataset);
    const best = matches.toSorted((one, other) => merit(other) - merit(one) || byName(one, other)).slice(0, limit);
    for (const dataset of [...best, ...all.filter((dataset) => scene.isPinned(dataset))]) {
      drawn.add(dataset);
      for (const edge of dataset.edges("incoming")) beside.add(edge.source);
      for (const edge of dataset.edges("outgoing")) beside.add(edge.target);
    }
    const cards = all.filter((dataset) => drawn.has(dataset)).sort((one, other) => one.order - other.order);
    const folded = all.filter((dataset) => !drawn.has(dataset));
    lanes.set(number, { number, cards, folded, hasMore: matches.length > limit, isCrowded: all.length > FEW_CARDS + 1 });
  }
  return numbers.map((number) => lanes.get(number));
}

/** A closed card still shows the columns on a column's path, and those that changed. */
export function foldRows(dataset, scene) {
  const { text, more, isOpen = scene.opensAtFirst(dataset) } = scene.opening(dataset.key);
  const isLit = (column) => scene.isOfColumn && scene.path.distance(dataset, column.name) !== undefined;
  const isChanged = (column) => column.change !== undefined && dataset.change === "changed";
  const merit = (column) => 4 * scene.isPinned(dataset, column.name) + 2 * isLit(column) + isChanged(column);
  const all = [...dataset.columns.values()];
  const wanted = all.filter((column) => (isOpen ? holds(column.name, text) : merit(column) > 0));
  const best = new Set(wanted.toSorted((one, other) => merit(other) - merit(one)).slice(0, FEW_ROWS + more));
  return { isOpen, rows: all.filter((column) => best.has(column)), left: wanted.length - best.size };
}

const names = new Intl.Collator("en", { numeric: true });
const byName = (one, other) => names.compare(one.dataset, other.dataset);
