"""The little that is kept of free text: the job that it names, the kind of an error, a statement's checksum."""

import re
from zlib import crc32

JOB_CUE = r"node_id|dag|job"

_PAIR = re.compile(
    r"""\b(?:airflow_(?:ctx_)?)?(node_id|dag_id|dag|task_id|task|job_name|job)\b\\?["']?\s*[:=]\s*\\?["']?([\w.:/-]{1,200})""",
    re.I,
)
_ERRORS = {
    "permission denied": "permission denied|insufficient (?:privileges|permissions)|access denied|must be owner",
    "transaction already failed": "current transaction is aborted",
    "syntax error": "syntax error|parse_syntax|incorrect syntax|in your sql syntax",
    "constraint violated": "violates|duplicate (?:key|entry)|constraint",
    "object not found": "does not exist|not[ _]found|cannot be (?:found|resolved)|invalid (?:identifier|object name)",
    "object already exists": "already[ _]exists",
    "division by zero": "divi(?:de|sion)[ _]by[ _]zero",
    "invalid value": "invalid input|out of range|too long|not recognized|cast_invalid|overflow",
    "deadlock or conflict": "deadlock|could not serialize|concurrent",
    "timed out": "time ?out|timed out",
    "cancelled": "cancel|terminat|abort",
    "out of resources": "out of memory|no space|disk full",
}


def job_named_in(text: str) -> str | None:
    """dbt's node, Airflow's `dag.task`, or a plain `job`, in JSON or as `key=value`."""
    values: dict[str, str] = {
        key.lower().removesuffix("_id").removesuffix("_name"): value.rstrip(".:/") for key, value in _PAIR.findall(text)
    }
    if "node" in values:
        return values["node"]
    if "dag" in values:
        return ".".join(values[key] for key in ("dag", "task") if key in values)
    return values.get("job")


def kind_of_error(message: str) -> str:
    """A message may quote any value, in any way, so none of its own words are kept."""
    if message in _ERRORS:
        return message
    return next((kind for kind, pattern in _ERRORS.items() if re.search(pattern, message, re.IGNORECASE)), "error")


def checksum(sql: str) -> int:
    """Enough to tell neighbouring statements apart, and far too little to confirm a guess at a literal."""
    return crc32(sql.strip().replace("\r", "").encode()) & 0xFFFFF
