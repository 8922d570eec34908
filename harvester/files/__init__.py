"""Finds and opens files, on a local disk or on object storage, compressed or not."""

from harvester.files.listing import STORE_MARK, File, Files, Paths, local_path, natural_order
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
)
from harvester.files.remote import bucket, client_options, is_remote, ranged, reason

__all__ = [
    "LONGEST_RECORD",
    "STORE_MARK",
    "TOO_LONG",
    "File",
    "Files",
    "Paths",
    "bucket",
    "chunks",
    "client_options",
    "decode",
    "head",
    "is_remote",
    "lines",
    "local_path",
    "natural_order",
    "opened",
    "peek",
    "ranged",
    "read_text",
    "reason",
    "text_of",
    "whole",
]
