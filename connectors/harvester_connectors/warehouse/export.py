"""System views that were exported to files."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain
from pathlib import PurePath

from harvester import files
from harvester.errors import SourceError
from harvester.sources.times import Clock
from harvester_connectors.tabular import formats
from harvester_connectors.tabular.chunks import Chunk, ChunkedFile
from harvester_connectors.tabular.layout import Layout
from harvester_connectors.warehouse.blocks import Block, Span, covering, mark_of, span_of
from harvester_connectors.warehouse.cleaning import Cleaner
from harvester_connectors.warehouse.client import WarehouseSettings
from harvester_connectors.warehouse.views import Row, SystemView

ROWS_A_BLOCK = 2000
_READERS_A_FILE = {formats.JSON: 16, formats.PARQUET: 16, formats.CSV: 4}
"""Each goes through the file from its start, so more would gain nothing. In CSV it must also parse what it skips."""


def names_view(view: SystemView, name: str) -> bool:
    """Whether a file is named after a view, as `history.csv`, `history_0_1_0.csv.gz` and `history (2).csv` are."""
    pattern = rf"(?:\w+\.)*{view.name}(?:[_ (-]+\d[\w ()-]*)?(?:\.\w+)*"
    return re.fullmatch(pattern, name.lower()) is not None and not name.endswith(".sql")


def is_part(name: str) -> bool:
    """Whether a file is one of the many that an unload writes, which only its folder names."""
    return name.startswith(("part-", "data_"))


class Export:
    """A folder of files, or of folders of files, named after the views."""

    def __init__(self, settings: WarehouseSettings, unreadable: Callable[[str, int, str], None]) -> None:
        self.settings = settings
        self.paths = files.Paths(settings.path, settings.storage_options)
        self.unreadable = unreadable
        self.listed: list[files.File] = []
        self.damaged: dict[str, SourceError] = {}
        """The error of each file that could not be read to its end."""
        self.blocks: dict[str, list[Block]] = {}
        self._wanted: dict[str, set[int]] = {}
        """The blocks to read of some files. The other files are read whole."""

    def files_of(self, view: SystemView) -> list[files.File]:
        def label(file: files.File) -> str:
            return PurePath(file.url).parent.name if is_part(file.name) else file.name

        return [file for file in self.listed if file.size and names_view(view, label(file))]

    def most_readers(self, view: SystemView) -> int:
        """How many executors it pays to give a view's files to."""
        forms = (formats.SUFFIXES.get(PurePath(file.plain_name).suffix, formats.CSV) for file in self.files_of(view))
        return sum(_READERS_A_FILE.get(form, 1) for form in forms)

    def narrow(
        self, views: Iterable[SystemView], unchanged: set[files.File], known: Mapping[str, list[Block]]
    ) -> Span | None:
        """Limits these views to their new rows and the old ones that may belong with them, and gives the new span."""
        new: list[Span | None] = []
        for view in views:
            for file in self.files_of(view):
                before = known.get(file.url, [])
                blocks = before if before and file in unchanged else self._compare(view, file, before)
                self.blocks[file.url] = blocks
                self._wanted[file.url] = {n for n, block in enumerate(blocks) if [block] != before[n : n + 1]}
                new += (blocks[number].span for number in self._wanted[file.url])
        if changed := covering(new):
            self._want_around(changed)
        return changed

    def survey(self, item: tuple[SystemView, files.File]) -> list[Block] | None:
        """A file's blocks, or None if it is damaged or lacks the times by which they could be found."""
        view, file = item
        blocks = self._compare(view, file, [])
        return blocks if file.url not in self.damaged and all(block.span for block in blocks) else None

    def narrow_to(self, views: Iterable[SystemView], span: Span) -> None:
        """Limits these views, whose files were surveyed, to the rows of the statements of a time."""
        self._wanted = {file.url: set() for view in views for file in self.files_of(view)}
        self._want_around(span)

    def rows(self, view: SystemView) -> Iterator[Row]:
        """The rows of a view's files. A file that cannot be read costs only the rest of its own rows."""
        return chain.from_iterable(rows for file in self.files_of(view) for rows in self._rows(view, file))

    def raise_if_damaged(self) -> None:
        damaged, self.damaged = [*self.damaged.values()], {}
        if damaged:
            fix = f"{damaged[0].fix or 'Export it again.'} The other files were read."
            raise SourceError("; ".join(error.message for error in damaged), fix=fix)

    def _want_around(self, span: Span) -> None:
        # A long statement of that time may have rows of its own that are far from it.
        spans = (block.span for blocks in self.blocks.values() for block in blocks)
        reach = covering(filter(span.is_near, spans)) or span
        for url, wanted in self._wanted.items():
            wanted.update(number for number, block in enumerate(self.blocks[url]) if reach.is_near(block.span))

    def _rows(self, view: SystemView, file: files.File) -> Iterator[list[Row]]:
        """The rows of each wanted block."""
        wanted = self._wanted.get(file.url)
        if wanted == set():
            return
        seen = []
        try:
            chunked = self._open(view, file)
            cleaner = Cleaner(view, Clock(self.settings.timezone), is_csv=chunked.form == formats.CSV)
            for chunk in chunked.read(ROWS_A_BLOCK, wanted):
                rows = self._cleaned(cleaner, file, chunk)
                if wanted is None and view.times:
                    seen.append(Block(mark_of(chunk), span_of(rows, view.times)))
                yield rows
        except SourceError as error:
            self.damaged[file.url] = error
            return
        if wanted is None:
            self.blocks[file.url] = seen

    def _open(self, view: SystemView, file: files.File) -> ChunkedFile:
        names = {column: [column] for column in view.columns}
        fix = "Export it with its header (HEADER = TRUE)."
        layout = Layout(names, view.columns[0], fix, self.settings.null_text, may_escape=True)
        return ChunkedFile(self.paths, file, layout, self.settings.encoding, view.nested + view.verbatim)

    def _cleaned(self, cleaner: Cleaner, file: files.File, chunk: Chunk) -> list[Row]:
        rows, problems = cleaner.rows(chunk, file.name, file.url)
        for line, why in problems:
            self.unreadable(file.name, line, why)
        return rows

    def _compare(self, view: SystemView, file: files.File, known: list[Block]) -> list[Block]:
        """The blocks of a file that has changed. Only the times are read, and only of the blocks that differ."""
        times, found = Cleaner(SystemView(view.name, view.times, view.times), Clock(self.settings.timezone)), []
        try:
            for number, chunk in enumerate(self._open(view, file).read(ROWS_A_BLOCK)):
                mark = mark_of(chunk)
                if number < len(known) and known[number].mark == mark:
                    found.append(known[number])
                else:
                    found.append(Block(mark, span_of(self._cleaned(times, file, chunk), view.times)))
        except SourceError as error:
            self.damaged[file.url] = error
        return found
