"""The settings of `tags`, `check` and `erasure`."""

from typing import Self

from pydantic import Field, model_validator

from harvester.settings.section import Section, Strings


class TagRule(Section):
    key: str = Field(min_length=1)
    value: str = ""
    columns: Strings = ()
    datasets: Strings = ()

    @model_validator(mode="after")
    def _tags_something(self) -> Self:
        if not self.columns and not self.datasets:
            raise ValueError("give columns or datasets")
        return self


class CheckSettings(Section):
    silent_hours: float = Field(default=24, gt=0)
    silent_hours_by_source: dict[str, float] = {}
    resolved_share: float = Field(default=0, ge=0, le=1)
    resolved_drop: float = Field(default=0.05, ge=0, le=1)
    critical: Strings = ()


class ErasureSettings(Section):
    path: str = "erasure-reports"
