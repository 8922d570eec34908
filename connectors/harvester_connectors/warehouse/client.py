"""What the warehouses' clients share: a connection that opens when it is first needed."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import pyarrow as pa

from harvester.errors import SourceError
from harvester_connectors.warehouse.views import View

Query = tuple[str, dict[str, Any]]


class Client(ABC):
    _connection: Any = None

    @abstractmethod
    def tables(self, view: View, query: Query) -> Iterator[pa.Table]: ...

    def count(self, query: str, value: str) -> int:
        """Runs a query for one number. The server binds `value`, and its errors, which may quote that, are not told."""
        connection = self._connected()
        try:
            with connection.cursor() as cursor:
                self._execute_bound(cursor, query, value)
                return int(cursor.fetchone()[0])
        except SourceError:
            raise
        except Exception as error:
            raise SourceError(f"the query failed: {self._code(error) or type(error).__name__}") from None

    def close(self) -> None:
        connection, self._connection = self._connection, None
        with suppress(Exception):
            if connection:
                connection.close()

    def _connected(self) -> Any:
        self._connection = self._connection or self._connect()
        return self._connection

    @abstractmethod
    def _connect(self) -> Any: ...

    @abstractmethod
    def _execute_bound(self, cursor: Any, query: str, value: str) -> None: ...

    @abstractmethod
    def _code(self, error: Exception) -> str | None:
        """The warehouse's own name for a kind of error."""
