"""Keeps the workers busy with the shapes that come next, analysed as things stand now."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from itertools import islice

from harvester.model.execution import Execution
from harvester.replay.planner import Planner, Shape
from harvester.replay.session import View

_ROWS_A_TASK = 40
"""How far it goes in search of new shapes."""


class LookAhead:
    def __init__(
        self,
        planner: Planner,
        rows: Sequence[Execution],
        shapes_of: Callable[[Execution], Iterable[tuple[Shape, View]]],
    ) -> None:
        self.planner = planner
        self.rows = rows
        self.shapes_of = shapes_of
        self._reached = 0
        self._sent: deque[tuple[int, Shape]] = deque()
        self._seen: set[tuple[str | None, ...]] = set()

    def fill(self, position: int) -> None:
        """`position` is the row that is being played."""
        planner = self.planner
        if planner.is_astray:
            self.forget()
        while self._sent and self._sent[0][0] < position:
            planner.forget_ahead([self._sent.popleft()[1]])
        room, found = planner.room, dict[Shape, View]()
        self._reached = max(self._reached, position)
        end = min(len(self.rows), position + _ROWS_A_TASK * planner.analyser.capacity)
        while len(found) < room and self._reached < end:
            execution = self.rows[self._reached]
            self._reached += 1
            if (text := (execution.sql, execution.database, execution.schema)) in self._seen:
                continue
            self._seen.add(text)
            for shape, view in islice(self.shapes_of(execution), room):
                if shape not in found and planner.is_new(shape, view):
                    found[shape] = view
                    self._sent.append((self._reached - 1, shape))
        planner.send_ahead(list(found.items()))

    def forget(self) -> None:
        self.planner.forget_ahead(shape for _, shape in self._sent)
        self._sent.clear()
        self._seen.clear()
        self._reached = 0
