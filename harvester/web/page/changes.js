// Lists what changed in the graph between two dates.

import { h } from "page/dom.js";
import { changePill, few, nameButton, section } from "page/parts.js";
import { count, fullName, plain } from "page/words.js";

const CHANGES = 8;

export function changeList(scene) {
  const { graph, chosen } = scene;
  const concerns = (change) =>
    !chosen || (graph.find(change).dataset === chosen.dataset && [null, change.column].includes(chosen.column));
  // What comes or goes with its whole dataset needs no line of its own.
  const isNews = (change) => chosen || change.what === "dataset" || graph.find(change).dataset.change === "changed";
  const changes = graph.changes.filter((change) => concerns(change) && isNews(change));
  if (changes.length === 0) return section("Changes", h("p.muted", null, "Nothing changed here between these dates."));
  return section(
    count(changes.length, "change"),
    few(changes, CHANGES, (change) => item(change, scene)),
  );
}

function item(change, scene) {
  const { what, before, after, source_dataset: dataset, source_column: column } = change;
  const subject = what === "edge" ? `${plain(change.subtype ?? "edge")} from ${fullName({ dataset, column })}` : what;
  const name = nameButton(fullName(change), () => scene.choose(scene.graph.find(change)));
  const hasText = what === "edge" || change.change === "changed";
  return h(
    "div.item",
    null,
    h("div.spread", null, name, changePill(change.change)),
    h("small", null, subject),
    hasText && before && h("code.removed", null, `− ${before}`),
    hasText && after && h("code.added", null, `+ ${after}`),
  );
}
