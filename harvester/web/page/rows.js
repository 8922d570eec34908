// An exported answer's rows, as a table.

import { fill, h } from "page/dom.js";
import { table } from "page/parts.js";
import { fullName, number, plain, when } from "page/words.js";

const AT_FIRST = 1000;
const TIME = /^\d{4}-\d\d-\d\dT[\d:.]+Z$/;

export function rowsView(rows) {
  if (rows.length === 0) return h("div.page", null, h("p.muted", null, "The answer has no rows."));
  const fields = Object.keys(rows[0]).filter((field) => rows.some((row) => text(row[field], field)));
  const page = h("div.page.wide", { tabindex: 0 });
  const show = (limit) =>
    fill(
      page,
      table(
        fields.map(plain),
        rows.slice(0, limit).map((row) => fields.map((field) => text(row[field], field))),
      ),
      rows.length > limit && h("button", { onclick: () => show(Infinity) }, `Show all ${number(rows.length)} rows`),
    );
  return show(AT_FIRST);
}

function text(value, field) {
  if (value === null) return "";
  if (field === "via") return fullName({ dataset: value[1], column: value[2] });
  if (Array.isArray(value)) return value.map((item) => text(item)).join("\n");
  if (typeof value === "object")
    return Object.entries(value)
      .map(([key, item]) => text(item, key))
      .filter(Boolean)
      .join(" · ");
  if (typeof value === "boolean") return value ? "yes" : "no";
  return TIME.test(value) ? when(value) : String(value);
}
