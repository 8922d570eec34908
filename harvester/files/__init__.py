"""Access to files, on a local disk or on object storage, compressed or not.

The names in `__all__` are part of the plug-in interface, which docs/plugins.md describes. The others are for the core.
"""

# ruff: noqa: F401
# mypy: implicit-reexport

from harvester.errors import reason
from harvester.files.addresses import is_remote, local_path, scheme_of
from harvester.files.compression import BAD_DATA, CODECS, DAMAGED, Codecs, DamagedError, decompress
from harvester.files.listing import STORE_MARK, File, Files, Paths, natural_order
from harvester.files.meter import first_pass, second_pass
from harvester.files.reading import (
    LONGEST_RECORD, NOT_TEXT, SET_ENCODING, TOO_LONG, EncodingError, Stream,
    chunks, decode, ends_within_character, from_bytes, from_pieces, head, lines, opened, peek, read_text, whole,
)  # fmt: skip
from harvester.files.remote import bucket, client_options, cloud_variables, ranged

__all__ = [
    "File", "Files", "Paths", "is_remote", "local_path", "natural_order", "ranged", "reason",
    "LONGEST_RECORD", "TOO_LONG", "Stream", "chunks", "head", "lines", "opened", "peek", "read_text", "whole",
    "NOT_TEXT", "SET_ENCODING", "EncodingError", "decode", "ends_within_character", "from_bytes", "from_pieces",
    "BAD_DATA", "CODECS", "DAMAGED", "Codecs", "DamagedError", "decompress",
    "first_pass", "second_pass",
]  # fmt: skip
