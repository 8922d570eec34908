// Draws edges. All that join the same two rows or cards are one wire.

import { svg } from "page/dom.js";
import { carriesValues, how, isTableOnly } from "page/graph.js";
import { tone } from "page/path.js";
import { level, passage, WIDTH } from "page/positions.js";
import { count } from "page/words.js";

const ARROW = 6;

/** A port is where wires meet a box: `{ box, offset }`, at a column's row if that is drawn, or else at the head. */
export function bundle(scene, boxOf) {
  const wires = new Map();
  for (const edge of scene.edges) {
    const [source, target] = [boxOf.get(edge.source), boxOf.get(edge.target)];
    // A fan of wires into a closed card would tell little, and hide much.
    const isDetailed =
      (source.rows.size > 0 && target.rows.size > 0) || (scene.isOfColumn && scene.path.edges.has(edge));
    const from = isDetailed ? source.port(edge.source_column) : source.head;
    const to = isDetailed ? target.port(edge.target_column) : target.head;
    if (from === to && edge.source !== edge.target) continue;
    if (!wires.has(from)) wires.set(from, new Map());
    if (!wires.get(from).has(to)) wires.get(from).set(to, { from, to, edges: [] });
    wires.get(from).get(to).edges.push(edge);
  }
  return [...wires.values()].flatMap((ends) => [...ends.values()]);
}

export function drawWires(wires, lanes, scene) {
  const isLit = (wire) => wire.edges.some((edge) => scene.path.edges.has(edge));
  return wires.toSorted((one, other) => isLit(one) - isLit(other)).map((wire) => drawWire(wire, lanes, scene));
}

function drawWire(wire, lanes, scene) {
  const lit = wire.edges.filter((edge) => scene.path.edges.has(edge));
  const edges = lit.length > 0 ? lit : wire.edges;
  const changes = new Set(wire.edges.map((edge) => edge.change));
  const classes = [
    tone(scene.path.edges.get(edges[0])),
    !edges.some(carriesValues) && "indirect",
    edges.every(isTableOnly) && "table-only",
    changes.size > 1 ? "changed" : wire.edges[0].change,
  ];
  const { line, x, y, heading } = wire.from.box.lane === wire.to.box.lane ? loop(wire) : route(wire, lanes);
  const told = edges.length > 1 ? count(edges.length, "edge") : [how(edges[0]), edges[0].expression];
  return svg(
    "g.wire",
    { class: classes },
    svg("title", null, [told].flat().filter(Boolean).join(": ")),
    svg("path.line", { d: line }),
    svg("path.arrow", { d: `M${x} ${y}l${-heading * ARROW} -3.5v7z` }),
  );
}

/** An edge of a cycle runs from right to left. */
function route({ from, to }, lanes) {
  const heading = Math.sign(to.box.lane - from.box.lane);
  const [start, end] = [level(from), level(to)];
  let [x, y] = [from.box.x + (heading > 0 ? WIDTH : 0), start];
  let line = `M${x} ${y}`;
  const entrance = (box) => box.x + (heading > 0 ? 0 : WIDTH);
  const bend = (toX, toY) => {
    line += `C${(x + toX) / 2} ${y} ${(x + toX) / 2} ${toY} ${toX} ${toY}`;
    [x, y] = [toX, toY];
  };
  for (let lane = from.box.lane + heading; lane !== to.box.lane; lane += heading) {
    const share = (lane - from.box.lane) / (to.box.lane - from.box.lane);
    bend(entrance(lanes[lane][0]), passage(lanes[lane], start + share * (end - start)));
    x += heading * WIDTH;
    line += `H${x}`;
  }
  bend(entrance(to.box) - heading * ARROW, end);
  return { line, x: x + heading * ARROW, y, heading };
}

function loop({ from, to }) {
  const x = from.box.x + WIDTH;
  const [start, end] = from === to ? [level(from) - 7, level(to) + 7] : [level(from), level(to)];
  return { line: `M${x} ${start}C${x + 36} ${start} ${x + 36} ${end} ${x + ARROW} ${end}`, x, y: end, heading: -1 };
}
