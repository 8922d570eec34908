"""A large graph: layers of derived tables, each of which joins two of the layer before."""

import random

LAYERS, _COLUMNS = 10, 47
"""With a join on two columns and a filter, a table has 50 edges."""


def statements(width: int) -> list[tuple[str, str]]:
    """Each with its user. One table in four takes a hub as its second source."""
    chance = random.Random(7)
    columns = ", ".join(f"c{number} int" for number in range(_COLUMNS))
    found = [("etl", f"CREATE TABLE l0.t{table} ({columns})") for table in range(width)]
    for layer in range(1, LAYERS + 1):
        for table in range(width):
            first, second = chance.randrange(width), chance.randrange(width if table % 4 else 10)
            second = (second + (second == first)) % width
            values = ", ".join(
                f"{'b' if n % 5 == 4 else 'a'}.c{n}{f' + {n}' * (n % 3 == 2)} AS c{n}" for n in range(_COLUMNS)
            )
            tables = f"l{layer - 1}.t{first} a JOIN l{layer - 1}.t{second} b ON a.c0 = b.c0"
            found.append(("etl", f"CREATE TABLE l{layer}.t{table} AS SELECT {values} FROM {tables} WHERE a.c1 > 0"))
    for number in range(width):
        table = f"l{chance.randrange(LAYERS + 1)}.t{chance.randrange(width)}"
        found.append((f"analyst{number % 50}", f"SELECT c{chance.randrange(_COLUMNS)} FROM {table}"))
    return found
