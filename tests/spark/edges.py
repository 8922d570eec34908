"""Edges as short lines: `target < table.column SUBTYPE`."""

import re


def expected(text, changes=""):
    lines, changed = ({part.strip() for part in re.split(r"[;\n]", one)} - {""} for one in (text, changes))
    return (lines | {line for line in changed if line[0] != "-"}) - {line[1:] for line in changed if line[0] == "-"}


def spelled(edges):
    return {
        f"{edge['target_column'] or '*'} < {re.split(r'[./]', edge['source_dataset'])[-1]}"
        + (f".{edge['source_column']} {edge['subtype']}" if edge["source_column"] else "")
        + "".join(f" {mark}" for mark in ("masking", "counted") if edge[mark])
        for edge in edges
    }


def into(store, ending):
    return spelled(edge for edge in store.edges if edge["target_dataset"].endswith(ending))


def writes(store, ending):
    return [run for run in store.runs if any(name.endswith(ending) for name in run["outputs"])]
