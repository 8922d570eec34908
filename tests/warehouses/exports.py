"""Writes a history as the vendors' tools export it."""

import csv
import gzip
import json
from datetime import datetime, timedelta, timezone

import pyarrow as pa
import pyarrow.parquet as pq

from harvester_connectors.databricks import views
from tests.support.databricks import as_table

PACIFIC = timezone(timedelta(hours=-8))


def cell(value, kind):
    if isinstance(value, datetime):
        zoned = value.astimezone(PACIFIC).strftime("%Y-%m-%d %H:%M:%S.000 %z")
        return zoned if kind == "snowflake" else value.strftime("%Y-%m-%dT%H:%M:%S.000Z")
    return json.dumps(value, indent=2 if kind == "snowflake" else None) if isinstance(value, list | dict) else value


def export(folder, history, kind, form="jsonl"):
    folder.mkdir(exist_ok=True)
    case = str.upper if kind == "snowflake" else str
    for name, rows in ((name, rows) for name, rows in history.items() if rows):
        columns = list(dict.fromkeys(column for row in rows for column in row))
        if form == "jsonl":
            lines = (
                json.dumps({case(key): value for key, value in row.items()}, default=lambda v: cell(v, kind))
                for row in rows
            )
            (folder / f"{name}.jsonl").write_text("\n".join(lines) + "\n")
        elif form == "csv":
            null = "\\N" if kind == "snowflake" else "null"
            with gzip.open(folder / f"{name}_0_0_0.csv.gz", "wt", newline="") as file:
                cells = ([null if row.get(c) is None else cell(row[c], kind) for c in columns] for row in rows)
                csv.writer(file).writerows([map(case, columns), *cells])
        elif kind == "snowflake":
            data = {
                case(c): [cell(v, kind) if isinstance(v := row.get(c), list | dict) else v for row in rows]
                for c in columns
            }
            pq.write_table(pa.table(data), folder / f"{name}.parquet")
        else:
            (folder / name).mkdir()
            view = next(view for view in views.SCHEMAS if view.name == name)
            pq.write_table(as_table(view, rows), folder / name / "part-00000.snappy.parquet")
            (folder / name / "_SUCCESS").touch()
    return folder


def edges(harvester):
    """`t.c <- a.x IDENTITY both`, in lower case and without `db.s.`."""

    def name(edge, side):
        namespace = edge[f"{side}_namespace"]
        dataset = edge[f"{side}_dataset"].lower().removeprefix("db.s.")
        place = f"{namespace}/" * namespace.startswith("s3:")
        return place + ".".join(filter(None, (dataset, (edge[f"{side}_column"] or "").lower())))

    listed = harvester.list("edges")
    return {
        " ".join(filter(None, (name(e, "target"), "<-", name(e, "source"), e["subtype"], e["origin"]))) for e in listed
    }
