"""Balanced lists: first which slots share a call, then the position that each takes in it."""

from collections.abc import Iterator
from itertools import islice

from genrm_gateway.scoring.plans.positions import share_positions
from genrm_gateway.scoring.plans.shape import Shape

_MOST_CANDIDATES = 32  # bounds the search for the least familiar slot in a large cohort


def balanced_lists(shape: Shape) -> list[tuple[int, ...]]:
    length = min(shape.answers_per_call, shape.size)
    dealer = _Dealer(shape.size)
    lists = [dealer.deal(length) for _ in range(-(-shape.size * shape.views // length))]
    return share_positions(lists)


class _Dealer:
    """Deals every slot once before it deals any again. Sets of slots are bit masks, to keep large cohorts quick."""

    def __init__(self, size: int) -> None:
        self._everyone = (1 << size) - 1
        self._undealt = self._everyone
        self._met = [0] * size
        self._lists_of = [0] * size  # for each slot, a mask of the lists that hold it
        self._connected = [1 << slot for slot in range(size)]  # the slots that a chain of lists leads to
        self._dealt_lists = 0

    def deal(self, length: int) -> list[int]:
        members: list[int] = []
        taken = met = connected = 0
        for _ in range(length):
            self._undealt = self._undealt or self._everyone
            free = self._undealt & ~taken
            # A slot that no chain of lists leads to comes first, which connects the cohort within two views.
            strangers = free & ~connected or free & ~met
            slot = next(_slots_in(strangers)) if strangers else self._least_familiar(free, members)
            members.append(slot)
            self._undealt ^= 1 << slot
            taken |= 1 << slot
            met |= self._met[slot]
            connected |= self._connected[slot]
        self._remember(members, taken, connected)
        return members

    def _least_familiar(self, free: int, members: list[int]) -> int:
        def familiarity(slot: int) -> int:
            return sum((self._lists_of[slot] & self._lists_of[member]).bit_count() ** 2 for member in members)

        return min(islice(_slots_in(free), _MOST_CANDIDATES), key=familiarity)

    def _remember(self, members: list[int], taken: int, connected: int) -> None:
        for slot in members:
            self._met[slot] |= taken
            self._lists_of[slot] |= 1 << self._dealt_lists
        self._dealt_lists += 1
        if connected != self._connected[members[0]]:
            for slot in _slots_in(connected):
                self._connected[slot] = connected


def _slots_in(mask: int) -> Iterator[int]:
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest
