"""`harvester backfill` on Spark, with the same arguments. docs/backfill.md shows how to submit it."""

import sys

from harvester.cli import main

main(["backfill", "--engine", "spark", *sys.argv[1:]])
