// The page of `harvester serve`.

import { address, chosen, choosing, following, go, onAddress, query } from "page/address.js";
import { get } from "page/api.js";
import { fill, h } from "page/dom.js";
import { Explorer } from "page/explorer.js";
import { Graph } from "page/graph.js";
import { healthView } from "page/health.js";
import { icon } from "page/icons.js";
import { notice, tabs, themeButton } from "page/parts.js";
import { searchBox } from "page/search.js";
import { LISTED, startView } from "page/start.js";
import { Toolbar, USUAL_DEPTH } from "page/toolbar.js";

const search = searchBox(
  (q) => get("search", { q, as_of: address().as_of }),
  (name) => go(following(name)),
);
const nav = h("nav");
const toolbar = new Toolbar();
const main = h("main");
const explorer = new Explorer({
  activity: ({ namespace, dataset }) => get("page/activity", { namespace, dataset, as_of: address().as_of }),
  canFollow: true,
});
let loaded = null;
let turn = 0;

fill(
  document.body,
  h("header.bar", null, h("a.brand", { href: "#" }, icon("logo"), "Lineage harvester"), search, nav, themeButton()),
  toolbar.element,
  main,
);
onAddress(show);

async function show() {
  const { view, dataset, column } = address();
  const isGraph = view !== "health" && Boolean(dataset || column);
  const mine = ++turn;
  fill(nav, tabs({ Lineage: undefined, Health: "health" }), h("a", { href: "docs" }, "API"));
  main.setAttribute("aria-busy", "true");
  const prepare = view === "health" ? health : isGraph ? graph : start;
  const draw = await prepare().catch((error) => () => fill(main, problem(error)));
  // A slow reply must not replace the view that was asked for after it.
  if (mine !== turn) return;
  toolbar.element.hidden = !isGraph;
  document.title = `${isGraph ? [dataset, column].filter(Boolean).join(".") : view === "health" ? "Health" : "Start"} · Lineage`;
  draw();
  main.removeAttribute("aria-busy");
}

async function start() {
  const names = await get("search", { limit: LISTED, as_of: address().as_of });
  return () => fill(main, startView(names));
}

async function health() {
  const found = await get("page/health");
  return () => fill(main, healthView(found));
}

async function graph() {
  const { namespace, dataset, column, as_of, since, depth = USUAL_DEPTH } = address();
  const name = { namespace, dataset, column };
  const pick = chosen();
  // The graph of a whole dataset already has the path of each of its columns.
  const isInView = !column && pick?.namespace === namespace && pick?.dataset === dataset;
  const asked = { ...name, as_of, since, depth: depth === "all" ? null : depth, ...choosing(isInView ? null : pick) };
  const isSame = loaded?.asked === query(asked) && explorer.element.isConnected;
  const [view, versions] = isSame
    ? loaded.replies
    : await Promise.all([get("page/graph", asked).catch((error) => error), get("history", name).catch(() => [])]);
  return () => {
    loaded = { asked: query(asked), replies: [view, versions] };
    toolbar.show({ times: versions.map((version) => version.valid_from), isCut: view.is_cut });
    if (view instanceof Error) return fill(main, problem(view));
    if (!explorer.element.isConnected) fill(main, explorer.element);
    explorer.show(new Graph(view));
  };
}

function problem(error) {
  return h("div.page", { role: "alert" }, h("h1", null, "Nothing to show"), notice(error.message));
}
