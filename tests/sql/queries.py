"""A seeded generator of nested queries over three integer tables, all valid on Postgres."""

import random
from itertools import count

TABLES = {name: [f"{name}{number}" for number in range(4)] + ["k"] for name in ("a", "b", "c")}


class Generator:
    """The same seed gives the same query. `alias` and `space` change only how it is spelled."""

    def __init__(self, seed, *, alias="r", space=" "):
        self.random = random.Random(seed)
        self.alias = alias
        self.space = space
        self.numbers = count()
        self.common = []

    def statement(self):
        sql, names = self.query(depth=3, outer=[])
        used = [f"{name} AS ({body})" for name, body in self.common]
        return (f"WITH RECURSIVE {', '.join(used)} {sql}" if used else sql).replace(" ", self.space), names

    def name(self):
        return f"{self.alias}{next(self.numbers)}"

    def chance(self, probability):
        return self.random.random() < probability

    def query(self, depth, outer, width=None):
        if depth and self.chance(0.2):
            left, names = self.select(depth - 1, outer, width)
            right, _ = self.select(depth - 1, outer, len(names))
            operator = self.random.choice(["UNION", "UNION ALL", "UNION ALL", "EXCEPT", "INTERSECT"])
            return f"({left}) {operator} ({right})", names
        return self.select(depth, outer, width)

    def source(self, depth, visible):
        """An item of FROM, its alias and its columns."""
        alias, roll = self.name(), self.random.random()
        if not depth or roll < 0.45:
            table = self.random.choice(list(TABLES))
            return f"{table} {alias}", alias, TABLES[table]
        if roll < 0.55 and visible:
            return f"LATERAL unnest(ARRAY[{self.pick(visible)}, 7]) {alias} (e)", alias, ["e"]
        if roll < 0.7:
            body, names = self.query(depth - 1, visible)
            return f"LATERAL ({body}) {alias}", alias, names
        body, names = self.query(depth - 1, [])
        if roll < 0.85:
            return f"({body}) {alias}", alias, names
        name = self.name()
        if self.chance(0.3):
            rotated = ", ".join([*names[1:], names[0]])
            body = f"({body}) UNION SELECT {rotated} FROM {name}"
        self.common.append((name, body))
        return f"{name} {alias}", alias, names

    def select(self, depth, outer, width):
        text, alias, names = self.source(depth, outer)
        own = [f"{alias}.{name}" for name in names]
        for _ in range(self.random.choice([0, 0, 1, 1, 2])):
            kind = self.random.choice(["JOIN", "LEFT JOIN", "LEFT JOIN", "FULL JOIN"])
            item, other, columns = self.source(max(depth - 1, 0), [] if kind == "FULL JOIN" else own)
            theirs = [f"{other}.{name}" for name in columns]
            if "k" in columns and [column[-2:] for column in own].count(".k") == 1 and self.chance(0.4):
                text += f" {kind} {item} USING (k)"
            else:
                text += f" {kind} {item} ON {self.pick(own)} = {self.pick(theirs)}"
            own += theirs
        visible = own + outer
        if self.chance(0.5):
            text += f" WHERE {self.predicate(depth, visible)}"
        width = width or self.random.randint(1, 3)
        if self.chance(0.25):
            key = self.pick(own)
            items = [key] + [self.aggregate(own) for _ in range(width - 1)]
            text += f" GROUP BY {self.random.choice([key, '1', f'ROLLUP ({key})'])}"
            text += f" HAVING {self.aggregate(own)} > 1" if self.chance(0.3) else ""
        else:
            items = [self.value(depth, visible, own) for _ in range(width)]
        names = [f"v{next(self.numbers)}" for _ in items]
        listed = ", ".join(f"{item} AS {name}" for item, name in zip(items, names, strict=True))
        text = f"SELECT {'DISTINCT ' * self.chance(0.1)}{listed} FROM {text}"
        if self.chance(0.15):
            text += f" ORDER BY {', '.join(str(n + 1) for n in range(width))} LIMIT 4"
        return text, names

    def pick(self, columns):
        return self.random.choice(columns)

    def aggregate(self, own):
        call = f"{self.random.choice(['sum', 'max', 'min', 'count'])}({self.pick(own)})"
        return f"({call}{f' FILTER (WHERE {self.pick(own)} > 0)' * self.chance(0.3)})::int"

    def value(self, depth, visible, own):
        roll = self.random.random()
        if roll < 0.4:
            return self.pick(visible)
        if roll < 0.55:
            return f"{self.pick(visible)} + {self.pick(visible)}"
        if roll < 0.65:
            return f"CASE WHEN {self.predicate(depth, visible)} THEN {self.pick(visible)} ELSE {self.pick(visible)} END"
        if roll < 0.75:
            return (
                f"{self.random.choice(['coalesce', 'nullif', 'greatest'])}({self.pick(visible)}, {self.pick(visible)})"
            )
        if roll < 0.87 or not depth:
            return f"(sum({self.pick(own)}) OVER (PARTITION BY {self.pick(own)} ORDER BY {self.pick(own)}))::int"
        body, (name,) = self.query(depth - 1, visible, 1)
        return f"(SELECT max({name}) FROM ({body}) {self.name()})"

    def predicate(self, depth, visible):
        roll = self.random.random()
        if not depth or roll < 0.6:
            left, operator = self.pick(visible), self.random.choice(["<", ">=", "<>"])
            return f"{left} {operator} {self.random.choice([self.pick(visible), '2'])}"
        body, _ = self.query(depth - 1, visible, 1)
        return f"EXISTS ({body})" if roll < 0.8 else f"{self.pick(visible)} IN ({body})"
