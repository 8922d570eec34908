// Says what the colours and the lines mean.

import { h, svg } from "page/dom.js";
import { isTableOnly } from "page/graph.js";

export function legend({ isComparing, edges }) {
  const colours = isComparing
    ? ["added", "changed", "removed"].map((change) => entry(swatch(change), change))
    : [
        entry(swatch("upstream"), "upstream"),
        entry(swatch("depth-0"), "start"),
        entry(
          [1, 2, 3, 4].map((depth) => swatch(`depth-${depth}`, depth === 4 ? "4+" : `${depth}`)),
          "steps downstream",
        ),
      ];
  return [
    colours,
    entry(line(), "direct"),
    entry(line("indirect"), "indirect"),
    edges.some(isTableOnly) && entry(line("table-only"), "columns unknown"),
  ];
}

const entry = (sample, meaning) => h("span", null, sample, meaning);
const swatch = (tone, text) => h("i.swatch", { class: tone }, text);
const line = (style) => svg("svg.wire", { class: style, width: 22, height: 8 }, svg("path.line", { d: "M0 4h22" }));
