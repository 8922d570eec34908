"""Finds and opens files, on a local disk or on object storage, compressed or not."""

# These names are for the product's own use, so they stand in no `__all__`.
# ruff: noqa: F401
# mypy: implicit-reexport

from harvester.files.listing import STORE_MARK, File, Files, Paths, local_path, natural_order
from harvester.files.python_json import decode_json
from harvester.files.reading import (
    LONGEST_RECORD,
    TOO_LONG,
    chunks,
    decode,
    head,
    lines,
    opened,
    peek,
    read_text,
    text_of,
    whole,
    wide_encoding,
)
from harvester.files.remote import bucket, client_options, is_remote, ranged, reason
