"""A manifest lists all that the store holds. Writing the next one, if nobody else has, is the commit."""

import msgspec

FORMAT_VERSION = 1


class DataFile(msgspec.Struct, frozen=True, omit_defaults=True):
    """Files that the replay derived carry their `segment`: the stretch of history that ends in one checkpoint."""

    table: str
    name: str
    source: str
    rows: int
    size: int
    date: str | None = None
    segment: int | None = None

    @property
    def relative(self) -> str:
        return f"date={self.date}/{self.name}" if self.date else self.name

    @property
    def path(self) -> str:
        return f"{self.table}/{self.relative}"


class Checkpoint(msgspec.Struct, frozen=True):
    """The replay's state after all executions before `logged_at`, and the first `ties` of those at it."""

    segment: int
    logged_at: int
    ties: int
    blob: str


class Outcome(msgspec.Struct, omit_defaults=True):
    """How one harvest of one source went."""

    source: str
    command: str = "run"
    """Or `backfill` or `rebuild`, which bring no news."""
    finished_at: str = ""
    seconds: float = 0
    read: int = 0
    new: int = 0
    unreadable: int = 0
    runs: int = 0
    runs_with_gaps: int = 0
    analysed: int = 0
    replayed_again: int = 0
    notices: list[str] = []
    errors: list[str] = []


class SourceEntry(msgspec.Struct):
    kind: str
    dialect: str = ""
    namespace: str = ""
    job_namespace: str = ""
    position: str = ""
    completes_others: bool = False
    is_logged_elsewhere: bool = False
    """Another source logs the same warehouse, so this one's runs would be the same runs twice."""
    undecided: int = 0
    fingerprint: str = ""
    """Of everything besides the history that the derived tables depend on."""
    cursor: str | None = None
    analyses: str | None = None
    news: str | None = None
    """What the nightly harvests changed, for subscribers."""
    seal: Checkpoint | None = None
    """Where the journal begins, once older runs have expired. It ends segment 0, which is never derived again."""
    checkpoints: list[Checkpoint] = []
    harvests: list[Outcome] = []

    @property
    def blobs(self) -> set[str]:
        states = (checkpoint.blob for checkpoint in (self.seal, *self.checkpoints) if checkpoint)
        return {*filter(None, (self.cursor, self.analyses, self.news)), *states}

    @property
    def horizon(self) -> int:
        """The midnight before which runs have expired."""
        return self.seal.logged_at if self.seal else 0


class Retired(msgspec.Struct, frozen=True):
    """A file that only earlier manifests name. It stays for a while, for those who are still reading one."""

    path: str
    commit: int


class Manifest(msgspec.Struct):
    format_version: int
    table_format: str
    commit: int = 0
    sources: dict[str, SourceEntry] = {}
    files: list[DataFile] = []
    retired: list[Retired] = []
    swept: int = 0
    """The last commit after which unlisted files were deleted. A harvest that began before it may have lost some."""

    def neighbours(self, source: str = "") -> dict[str, tuple[str, str]]:
        """The dialect and namespace of each other source that holds a system's own history."""
        logs = {name: entry for name, entry in self.sources.items() if entry.fingerprint and not entry.completes_others}
        return {name: (entry.dialect, entry.namespace) for name, entry in logs.items() if name != source}

    def is_logged_elsewhere(self, entry: SourceEntry) -> bool:
        return entry.completes_others and any(entry.namespace == other for _, other in self.neighbours().values())
