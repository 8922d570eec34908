"""The ways in which a delivery fails, and how long we keep trying."""

from collections.abc import Callable
from typing import TypeVar

import tenacity
from pydantic import Field

from harvester.errors import HarvesterError
from harvester.settings.section import Section

Result = TypeVar("Result")

_LONGEST_BACKOFF = 30
_LONGEST_WAIT = 300
"""A destination that asks for a longer pause is left for the next publish."""


class DeliveryError(HarvesterError):
    """The destination takes nothing for now. What it lacks waits for the next publish."""


class RejectedError(DeliveryError):
    """The destination will never take what was sent, but may take the rest."""


class UnavailableError(DeliveryError):
    """Worth another try, after `wait` seconds if the destination says so."""

    def __init__(self, message: str, *, wait: float = 0) -> None:
        super().__init__(message, fix="Check that it is up. Nothing is lost: the next publish goes on from here.")
        self.wait = wait


class ServerError(UnavailableError):
    """A 500: either an outage, or the fault of what was sent."""


class RetrySettings(Section):
    retries: int = Field(default=8, ge=0)
    backoff: float = Field(default=0.1, ge=0)
    timeout: float = Field(default=30, gt=0)


class Retries:
    """Calls a function until it works. `before_pause` is given each error's message, and the seconds of the pause."""

    def __init__(self, settings: RetrySettings, before_pause: Callable[[str, float], None] | None = None) -> None:
        self.settings = settings
        self._before_pause = before_pause
        self._backoff = tenacity.wait_exponential(settings.backoff, _LONGEST_BACKOFF) + tenacity.wait_random(
            0, settings.backoff / 2
        )

    def __call__(self, call: Callable[[], Result]) -> Result:
        return tenacity.Retrying(
            retry=tenacity.retry_if_exception(lambda e: isinstance(e, UnavailableError) and e.wait <= _LONGEST_WAIT),
            stop=tenacity.stop_after_attempt(self.settings.retries + 1),
            wait=lambda state: max(self._backoff(state), _error(state).wait),
            before_sleep=self._announce,
            reraise=True,
        )(call)

    def _announce(self, state: tenacity.RetryCallState) -> None:
        if self._before_pause:
            self._before_pause(_error(state).message, state.upcoming_sleep)


def _error(state: tenacity.RetryCallState) -> UnavailableError:
    error = state.outcome and state.outcome.exception()
    assert isinstance(error, UnavailableError)
    return error
