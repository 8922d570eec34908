"""Masks whole batches: literals, comments, tags and error messages are taken out before anything is stored."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from typing import Self

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from harvester.ingest.marking import MarkFinder, only_reads
from harvester.ingest.masking_keys import MaskingKeys
from harvester.model.batches import REPEATED, SCHEMA, to_array, to_values
from harvester.model.catalog import Key
from harvester.model.execution import FAILED, UNREADABLE
from harvester.sources import labels
from harvester.sources.marks import Marks, job_of_program
from harvester.sql.dialects import DialectRules
from harvester.sql.masking.dynamic import Procedures, Variables
from harvester.sql.masking.masker import Masked, mask
from harvester.sql.masking.withholding import withhold
from harvester.sql.tokens.lexer import COMMENT, lexicon_for

_MOST_REMEMBERED = 100_000_000
"""Characters of keys."""
_MOST_SESSIONS = 1000


class MaskingState(msgspec.Struct):
    """The session variables and procedures that masking carries from one statement to the next, for dynamic SQL."""

    variables: dict[str, Variables] = {}
    procedures: Procedures = {}
    used_at: dict[str, int] = {}
    """When each connection last set or used a variable or a procedure."""

    def agrees_with(self, before: Self, after: Self) -> bool:
        """True if an executor that went from `before` to `after` used only values that are the same here."""
        if self.procedures != before.procedures:
            return False
        return all(self.variables.get(key, {}) == before.variables.get(key, {}) for key in after.used_at)

    def absorb(self, later: Self) -> None:
        """Takes over the changes that an executor made."""
        if later.used_at:
            self.procedures = later.procedures
            self.variables |= {key: later.variables.get(key, {}) for key in later.used_at}

    def variables_to_keep(self, catalog: Iterable[Key]) -> dict[str, Variables]:
        """The variables that may be stored. Each holds a literal, so only those that name a known table may."""
        names = {key[-1].lower() for key in catalog} if any(self.variables.values()) else ()
        kept = {
            session: {name: value for name, value in held.items() if value.split(".")[-1].strip('"').lower() in names}
            for session, held in self.variables.items()
        }
        return dict([(session, held) for session, held in kept.items() if held][-_MOST_SESSIONS:])


class BatchMasker:
    """Masks Arrow batches of executions, with a cache of masked texts.

    The masker is exact but slow. So one regular expression first blanks the literals of a whole column, and its result
    is the cache's key. Only a text with a new key goes through the masker. `again` is for text that is already masked.
    Given `marks`, a read that no job claims gets the job of its tool's mark.
    """

    def __init__(
        self, rules: DialectRules, state: MaskingState | None = None, *, again: bool = False, marks: Marks | None = None
    ) -> None:
        self.rules = rules
        self._mask_exactly = partial(mask, rules=rules, again=again)
        self.lexicon = lexicon = lexicon_for(rules)
        self.state = state or MaskingState()
        self._masked: dict[str, Masked] = {}
        self._remembered = 0
        self._marks = marks and MarkFinder(marks, lexicon)
        self._keys = MaskingKeys(lexicon)

    def mask(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        columns = dict(zip(batch.schema.names, batch.columns, strict=True))
        sql = columns["sql"]
        masked = self._noting_calls(sql.dictionary, self.mask_all(sql.dictionary))
        masked_sql = _recoded(sql, [text.sql for text in masked])
        if any(text.uses_variables for text in masked):
            masked_sql = self._with_variables(batch, masked)
        jobs = [columns["job"], self._jobs_in_comments(sql, masked), _mapped(columns["tag"], labels.job_named_in)]
        if self._marks:
            jobs += _jobs_of_marks(self._marks, batch, masked, masked_sql)
        named = [job for job in jobs if job.null_count < len(job)]
        job = pc.coalesce(*(job.dictionary_decode() for job in named)).dictionary_encode() if named else jobs[0]
        errors = _mapped(columns["error"], labels.kind_of_error)
        if errors.null_count < len(errors):
            unreadable = pc.equal(columns["kind"].dictionary_decode(), UNREADABLE)
            kept = pc.if_else(unreadable, columns["error"].dictionary_decode(), errors.dictionary_decode())
            errors = kept.dictionary_encode()
        columns |= {
            "sql": self._with_failures_withheld(masked_sql, columns["status"]),
            "job": _mapped(job, labels.without_arguments),
            "error": errors,
            "tag": pa.nulls(batch.num_rows, REPEATED),
        }
        return pa.record_batch([columns[name] for name in SCHEMA.names], schema=SCHEMA)

    def mask_all(self, texts: pa.Array) -> list[Masked]:
        keys = self._keys.of(texts).dictionary_encode()
        distinct, indices = keys.dictionary.to_pylist(), to_values(keys.indices)
        known = [self._masked.get(key) for key in distinct]
        found, unsure = [], []
        for position, index in enumerate(indices):
            masked = known[index]
            if masked is None:
                masked = self._mask_exactly(texts[position].as_py())
                if masked.depends_on_ordinals or not masked.depends_on_literals:
                    known[index] = self._remember(distinct[index], masked)
            elif masked.depends_on_ordinals:
                unsure.append(position)
            found.append(masked)
        # GROUP BY 1 is too common to be masked exactly each time, so such texts get a key that keeps short numbers.
        finer = self._keys.with_ordinals(texts.take(pa.array(unsure, pa.int64())))
        for position, ordinals in zip(unsure, finer.to_pylist(), strict=True):
            key = f"{distinct[indices[position]]}\0{ordinals}"
            found[position] = masked = self._masked.get(key) or self._mask_exactly(texts[position].as_py())
            if masked.depends_on_ordinals and key not in self._masked:
                self._remember(key, masked)
        return found

    def _with_failures_withheld(self, masked_sql: pa.DictionaryArray, statuses: pa.DictionaryArray) -> pa.Array:
        if FAILED not in statuses.dictionary.to_pylist():
            return masked_sql
        failed = pc.and_(pc.equal(statuses.dictionary_decode(), FAILED), masked_sql.is_valid())
        texts, withheld = to_values(masked_sql), cache(lambda text: withhold(text, self.rules, "failed"))
        for row in to_values(pc.indices_nonzero(failed)):
            texts[row] = withheld(texts[row])
        return to_array(texts, REPEATED)

    def _noting_calls(self, texts: pa.Array, masked: list[Masked]) -> list[Masked]:
        """Marks the calls of functions that use an argument as a name, which must be masked with their state."""
        takers = {*self.state.procedures, *(text.takes_names for text in masked if text.takes_names)}
        if not takers:
            return masked
        calls = pc.match_substring_regex(texts, rf"(?i)\b(?:{'|'.join(map(re.escape, sorted(takers)))})\W?\s*\(")
        pairs = zip(masked, calls.to_pylist(), strict=True)
        return [text._replace(uses_variables=True) if is_call else text for text, is_call in pairs]

    def _remember(self, key: str, masked: Masked) -> Masked:
        if self._remembered > _MOST_REMEMBERED:
            self._masked, self._remembered = {}, 0
        self._masked[key] = masked
        self._remembered += len(key)
        return masked

    def _with_variables(self, batch: pa.RecordBatch, masked: list[Masked]) -> pa.Array:
        """`SET t = 'orders'` and a later `IDENTIFIER($t)` can only be joined before the literal is gone."""
        sql, state = batch["sql"], self.state
        indices, times, sessions = (to_values(column) for column in (sql.indices, batch["logged_at"], batch["session"]))
        masked_sql = [None if index is None else masked[index].sql for index in indices]
        rows = [row for row, index in enumerate(indices) if index is not None and masked[index].uses_variables]
        for row in sorted(rows, key=times.__getitem__):
            session = sessions[row] or f"user {batch['user'][row].as_py()}"
            if times[row] < state.used_at.get(session, 0):
                # The input is out of order, and a later value says nothing about this moment.
                state.variables.pop(session, None)
            state.used_at[session] = times[row]
            variables = state.variables.setdefault(session, {}) if self.rules.session_variables else None
            masked_sql[row] = self._mask_exactly(sql[row].as_py(), variables=variables, procedures=state.procedures).sql
        return to_array(masked_sql, REPEATED)

    def _jobs_in_comments(self, sql: pa.DictionaryArray, masked: list[Masked]) -> pa.Array:
        texts = sql.dictionary
        commented = pa.array([position for position, text in enumerate(masked) if text.has_comments], pa.int64())
        cue = rf"(?s)(?:/\*|{self.lexicon.line_comment}).*(?i:{labels.JOB_CUE})"
        jobs: list[str | None] = [None] * len(texts)
        for position in commented.filter(pc.match_substring_regex(texts.take(commented), cue)).to_pylist():
            comments = (token.text for token in self.lexicon.literals(texts[position].as_py()) if token.kind == COMMENT)
            jobs[position] = labels.job_named_in("\n".join(comments))
        return _recoded(sql, jobs)


def _jobs_of_marks(
    finder: MarkFinder, batch: pa.RecordBatch, masked: list[Masked], masked_sql: pa.DictionaryArray
) -> list[pa.Array]:
    """The jobs that comments, tags, applications and users give to the reads, the most telling first."""
    sql, tags = batch["sql"], batch["tag"]
    found = [
        _recoded(tags, finder.in_tags(tags.dictionary)),
        _mapped(batch["application"], finder.marks.job_of_application),
        _mapped(batch["user"], finder.marks.job_of_user),
        _mapped(batch["application"], job_of_program),
    ]
    if any(text.has_comments for text in masked):
        found.insert(0, _recoded(sql, finder.in_comments(sql.dictionary, [text.sql for text in masked])))
    named = [jobs.dictionary_decode() for jobs in found if jobs.null_count < len(jobs)]
    return [pc.if_else(only_reads(masked_sql), pc.coalesce(*named), None).dictionary_encode()] if named else []


def _recoded(column: pa.DictionaryArray, values: Sequence[str | None]) -> pa.Array:
    """The column with each of its distinct texts replaced. The old texts are not kept, even unused."""
    if not values:
        return pa.nulls(len(column), REPEATED)
    # Thousands of texts may have one long shape, which is then converted only once.
    places = {value: place for place, value in enumerate(dict.fromkeys(values))}
    return to_array([*places], REPEATED).take(pa.array([*map(places.get, values)], pa.int32())).take(column.indices)


def _mapped(column: pa.DictionaryArray, function: Callable[[str], str | None]) -> pa.Array:
    return _recoded(column, [function(text) for text in column.dictionary.to_pylist()])
