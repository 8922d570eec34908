// What the served page shows before a search: the first datasets, by schema.

import { following, link } from "page/address.js";
import { h } from "page/dom.js";
import { few } from "page/parts.js";
import { number, split } from "page/words.js";

export const LISTED = 300;

const A_GROUP = 8;

export function startView(names) {
  const groups = Map.groupBy(names, (name) => JSON.stringify([split(name).parent, name.namespace]));
  const hint =
    names.length < LISTED ? "or start from one of these." : `or start from one of the first ${number(LISTED)}.`;
  return h(
    "div.page",
    null,
    h("h1", null, "Where does it come from, and where does it go?"),
    h(
      "p.muted",
      null,
      names.length > 0 ? `Search for a dataset or a column, ${hint}` : "The store has no dataset yet.",
    ),
    h("div.groups", null, [...groups.values()].map(group)),
  );
}

function group(names) {
  const entry = (name) => h("a", { href: link(following(name)) }, split(name).name);
  return h(
    "article.report",
    null,
    h("h3", null, split(names[0]).parent),
    h("small", null, names[0].namespace),
    few(names, A_GROUP, entry),
  );
}
