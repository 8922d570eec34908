"""`harvester run` on Spark, with the same arguments. docs/backfill.md shows how to submit it."""

import sys

from harvester.cli import main

main(["run", "--engine", "spark", *sys.argv[1:]])
