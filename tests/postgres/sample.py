"""The sample logs, and the check against their answer key."""

import json
from collections import defaultdict
from importlib.resources import files
from pathlib import Path

from tests.support import DATA

FOLDER = DATA / "postgres"
STDERR = Path(str(files("harvester.cli") / "bundled" / "postgresql.log"))
CSV, JSON = FOLDER / "postgresql.csv", FOLDER / "postgresql.json"
LOGS = [STDERR, CSV, JSON, FOLDER / "duration-rds-prefix.log", FOLDER / "pgaudit-cloudsql-prefix.log"]

EXPECTED = {
    name: (set(answer["inputs"]), {column: set(sources) for column, sources in answer["columns"].items() if sources})
    for name, answer in json.loads((FOLDER / "expected.json").read_text(encoding="utf-8")).items()
}


def relations(edges):
    found = defaultdict(lambda: (set(), {}))
    for edge in edges:
        if edge["source_dataset"] != edge["target_dataset"]:
            inputs, columns = found[edge["target_dataset"]]
            inputs.add(edge["source_dataset"])
            if edge["type"] == "DIRECT":
                columns.setdefault(edge["target_column"], set()).add(
                    f"{edge['source_dataset']}.{edge['source_column']}"
                )
    return dict(found)
