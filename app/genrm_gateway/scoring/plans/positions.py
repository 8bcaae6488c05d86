"""The order within lists. A slot takes no position again until it has had them all, and is as early as it is late."""

from collections import Counter
from itertools import combinations

_SWEEPS = 3

# A slot, and how many full sets of positions it has had. Within one such turn it takes each position at most once.
Turn = tuple[int, int]


def share_positions(lists: list[list[int]]) -> list[tuple[int, ...]]:
    """The same lists, each in a new order. They are all of one length."""
    length = len(lists[0])
    table = _Table(length)
    views: Counter[int] = Counter()
    for members in lists:
        table.add([(slot, views[slot] // length) for slot in members])
        views.update(members)
    for _ in range(_SWEEPS):
        table.even_out()
    return [tuple(row[position][0] for position in range(length)) for row in table.rows]


class _Table:
    """An edge colouring of the bipartite graph of lists and turns, with positions as colours (König's theorem)."""

    def __init__(self, length: int) -> None:
        self.rows: list[dict[int, Turn]] = []  # for each list, who is in each position
        self._rows_of: dict[Turn, dict[int, int]] = {}  # for each turn, the list in which it takes each position
        self._lateness: Counter[int] = Counter()  # for each slot, the sum of its distances behind the middle, doubled
        self._length = length

    def add(self, turns: list[Turn]) -> None:
        row: dict[int, Turn] = {}
        self.rows.append(row)
        for turn in sorted(turns, key=lambda turn: -self._lateness[turn[0]]):
            had = self._rows_of.setdefault(turn, {})
            empty = [position for position in range(self._length) if position not in row]
            position = next((position for position in empty if position not in had), empty[0])
            if position in had:
                self._free(turn, position, next(other for other in range(self._length) if other not in had))
            self._place(len(self.rows) - 1, position, turn)

    def even_out(self) -> None:
        """Swap two slots of a list wherever that brings their mean positions nearer to the middle."""
        lateness, rows_of = self._lateness, self._rows_of
        for index, row in enumerate(self.rows):
            for early, late in combinations(range(self._length), 2):
                ahead, behind = row[early], row[late]
                helps = lateness[behind[0]] - lateness[ahead[0]] > 2 * (late - early)
                if helps and late not in rows_of[ahead] and early not in rows_of[behind]:
                    self._swap([index], early, late)

    def _free(self, turn: Turn, wanted: int, unused: int) -> None:
        """Move a turn from `wanted` to `unused`, and likewise each turn that this would give `wanted` twice."""
        chain = []
        moved: Turn | None = turn
        while moved and (index := self._rows_of[moved].get(wanted)) is not None:
            chain.append(index)
            moved = self.rows[index].get(unused)
        self._swap(chain, wanted, unused)

    def _swap(self, indexes: list[int], one: int, other: int) -> None:
        lifted = [(index, self._lift(index, one), self._lift(index, other)) for index in indexes]
        for index, was_at_one, was_at_other in lifted:
            self._place(index, other, was_at_one)
            self._place(index, one, was_at_other)

    def _place(self, index: int, position: int, turn: Turn) -> None:
        self.rows[index][position] = turn
        self._rows_of[turn][position] = index
        self._lateness[turn[0]] += 2 * position + 1 - self._length

    def _lift(self, index: int, position: int) -> Turn:
        turn = self.rows[index].pop(position)
        del self._rows_of[turn][position]
        self._lateness[turn[0]] -= 2 * position + 1 - self._length
        return turn
