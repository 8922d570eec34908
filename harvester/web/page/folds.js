// Decides what is drawn of a large graph: a few cards in each lane, and a few rows in each card.

import { holds } from "page/words.js";

const FEW_CARDS = 6;
const SMALL_GRAPH_ROWS = 60;
export const FEW_ROWS = 12;

/** How far the user has opened one lane or card. */
export class Opening {
  text = "";
  more = 0;
  isOpen = false;
}

/** Lanes are filled from the start outwards, so that what is drawn hangs together. */
export function foldLanes(scene) {
  const byLane = Map.groupBy(scene.datasets, (dataset) => dataset.lane);
  const centre = scene.graph.starts[0].dataset.lane;
  // The neighbours of the cards so far, each with the row of the first card that it is joined to.
  const beside = new Map();
  const lanes = [];
  for (const number of [...byLane.keys()].sort((one, other) => Math.abs(one - centre) - Math.abs(other - centre))) {
    const all = byLane.get(number).sort((one, other) => one.order - other.order);
    const lane = all.length > FEW_CARDS + 2 ? foldLane(all, beside, scene.opening(number), scene) : { cards: all };
    lane.cards.forEach((dataset, row) => {
      for (const other of dataset.neighbours) if (!beside.has(other)) beside.set(other, row);
    });
    lanes.push({ number, ...lane });
  }
  return lanes.sort((one, other) => one.number - other.number);
}

function foldLane(all, beside, { text, more }, scene) {
  const merit = (dataset) => 4 * Boolean(dataset.change) + 2 * scene.path.nodes.has(dataset) + beside.has(dataset);
  const matches = all.filter((dataset) => holds(dataset.dataset, text));
  matches.sort((one, other) => merit(other) - merit(one) || byName(one, other));
  const isTelling = (dataset) => text || more > 0 || dataset.change || beside.has(dataset);
  const best = new Set(matches.filter(isTelling).slice(0, FEW_CARDS + more));
  const isDrawn = (dataset) => best.has(dataset) || scene.isPinned(dataset);
  const row = (dataset) => beside.get(dataset) ?? all.length;
  return {
    cards: all.filter(isDrawn).sort((one, other) => row(one) - row(other) || byName(one, other)),
    folded: all.filter((dataset) => !isDrawn(dataset)),
    hasMore: matches.some((dataset) => !isDrawn(dataset)),
  };
}

/** A small graph of a dataset shows all its columns. Any other opens only the start. */
export function openAtFirst({ starts, datasets }) {
  if (starts.length > 1) return [];
  const isSmall = datasets.reduce((rows, dataset) => rows + dataset.columns.size, 0) <= SMALL_GRAPH_ROWS;
  return isSmall && starts[0].column === null ? datasets : [starts[0].dataset];
}

/** A closed card still shows the columns on a column's path, and those that changed. */
export function foldRows(dataset, scene) {
  const { text, more, isOpen } = scene.opening(dataset.key);
  const isLit = (column) => scene.isOfColumn && scene.path.distance(dataset, column.name) !== undefined;
  const isChanged = (column) => column.change !== undefined && dataset.change === "changed";
  const merit = (column) => 4 * scene.isPinned(dataset, column.name) + 2 * isLit(column) + isChanged(column);
  const all = [...dataset.columns.values()];
  const wanted = all.filter((column) => (isOpen ? holds(column.name, text) : merit(column) > 0));
  const best = new Set(wanted.toSorted((one, other) => merit(other) - merit(one)).slice(0, FEW_ROWS + more));
  return { isOpen, rows: all.filter((column) => best.has(column)), left: wanted.length - best.size };
}

const names = new Intl.Collator("en", { numeric: true });
export const byName = (one, other) => names.compare(one.dataset, other.dataset);
