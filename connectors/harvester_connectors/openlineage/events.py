"""The parts of an event that are read. All else, stack traces and environment variables included, is left behind."""

import msgspec
from msgspec import field

START, COMPLETE, ABORT, FAIL = "START", "COMPLETE", "ABORT", "FAIL"


class Part(msgspec.Struct, rename="camel", omit_defaults=True, gc=False):
    pass


class Named(Part):
    namespace: str
    name: str


class Facet(Part, kw_only=True):
    deleted: bool = field(default=False, name="_deleted")


class Field(Part):
    name: str
    type: str = ""
    description: str = ""


class Schema(Facet):
    fields: list[Field] = []


class Marked(Part, kw_only=True):
    """The fields that our own events add to an edge."""

    counted: bool = False
    inferred: bool = False
    origin: str = ""


class Transformation(Marked):
    type: str = ""
    subtype: str = ""
    description: str = ""
    masking: bool = False


class Input(Marked):
    """A column or, in the `lineage` facet, also a whole dataset or a job."""

    namespace: str = ""
    name: str = ""
    field: str = ""
    type: str = "DATASET"
    transformations: list[Transformation] = []


class Derivation(Part):
    input_fields: list[Input] = []
    inputs: list[Input] = []
    transformation_type: str = ""
    transformation_description: str = ""


class Lineage(Facet):
    """`columnLineage`, the newer `lineage` of a dataset, or one entry in a job's."""

    namespace: str = ""
    name: str = ""
    type: str = "DATASET"
    fields: dict[str, Derivation] = {}
    dataset: list[Input] = []
    inputs: list[Input] = []


class JobLineage(Facet):
    entries: list[Lineage] = []


class Lifecycle(Facet):
    lifecycle_state_change: str = ""
    previous_identifier: Named | None = None


class Symlink(Named):
    type: str = ""


class Symlinks(Facet):
    identifiers: list[Symlink] = []


class DatasetType(Facet):
    dataset_type: str = ""
    sub_type: str = ""


class Owner(Part):
    name: str


class Ownership(Facet):
    owners: list[Owner] = []


class Tag(Part):
    key: str
    value: str | bool | int | float = ""
    source: str = ""
    field: str = ""


class Tags(Facet):
    tags: list[Tag] = []


class Documentation(Facet):
    description: str = ""


class DatasetFacets(Part):
    schema: Schema | None = None
    column_lineage: Lineage | None = None
    lineage: Lineage | None = None
    lifecycle_state_change: Lifecycle | None = None
    symlinks: Symlinks | None = None
    dataset_type: DatasetType | None = None
    ownership: Ownership | None = None
    tags: Tags | None = None
    documentation: Documentation | None = None


class ColumnsRead(Part):
    columns: list[str] = []


class InputFacets(Part):
    columns_read: ColumnsRead | None = field(default=None, name="harvester_columnsRead")


class Statistics(Part):
    row_count: int | None = None


class OutputFacets(Part):
    output_statistics: Statistics | None = None
    column_lineage: Lineage | None = None
    """Out of place, but some catalogs ask for it here."""


class Dataset(Named):
    facets: DatasetFacets = field(default_factory=DatasetFacets)
    input_facets: InputFacets = field(default_factory=InputFacets)
    output_facets: OutputFacets = field(default_factory=OutputFacets)


class Sql(Part):
    query: str = ""
    dialect: str = ""


class JobType(Part):
    processing_type: str = ""
    integration: str = ""


class JobFacets(Part):
    sql: Sql | None = None
    job_type: JobType | None = None
    lineage: JobLineage | None = None


class Job(Part):
    name: str
    namespace: str = ""
    facets: JobFacets = field(default_factory=JobFacets)


class RunId(Part):
    run_id: str


class Parent(Part):
    run: RunId
    job: Named


class ExternalQuery(Part):
    source: str = ""


class ErrorMessage(Part):
    message: str = ""


class Error(Part):
    error_message: str = ""


class ExtractionError(Part):
    errors: list[Error] = []


class SparkApplication(Part):
    user_name: str = ""


class Change(Named):
    """The whole of a dataset's lineage from one moment on."""

    valid_from: str
    lineage: Lineage = field(default_factory=Lineage)
    dropped: bool = False


class Replay(Part):
    """Our own facet. docs/events.md describes it."""

    at: str
    order: list[int] = []
    committed: bool = False
    runless: bool = False
    tables: list[Lineage] = []
    changes: list[Change] = []


class RunFacets(Part):
    parent: Parent | None = None
    external_query: ExternalQuery | None = None
    error_message: ErrorMessage | None = None
    extraction_error: ExtractionError | None = None
    tags: Tags | None = None
    spark: SparkApplication | None = field(default=None, name="spark_applicationDetails")
    replay: Replay | None = field(default=None, name="harvester_replay")


class Run(RunId):
    facets: RunFacets = field(default_factory=RunFacets)


class Event(Part):
    event_time: str | int | float
    event_type: str = ""
    producer: str = ""
    run: Run | None = None
    job: Job | None = None
    dataset: Dataset | None = None
    inputs: list[Dataset] = []
    outputs: list[Dataset] = []
    malformed: list[str] = field(default=[], name="harvester_malformed")
    """The facets that were left out, because they do not follow their schema."""

    @property
    def is_ours(self) -> bool:
        return self.producer.startswith("urn:lineage-harvester:")

    @property
    def datasets(self) -> list[Dataset]:
        return [*self.inputs, *self.outputs, *filter(None, [self.dataset])]
