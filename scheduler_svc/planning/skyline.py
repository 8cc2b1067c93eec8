"""The free amount of one dimension over all time.

A skyline never changes: `plus` returns a new one. Its steps are kept in blocks, and the new skyline shares
every block that the change did not touch. So an update costs one block, however many bookings there are, and
a skyline can be handed to a slow search while updates go on.
"""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from scheduler_svc.model.time import FOREVER
from scheduler_svc.planning.profile import Piece

BLOCK = 512  # steps in a new block, which may then shrink to an eighth or grow to double
FEW = 48  # up to this many steps, a Python loop beats the fixed cost of numpy
REMEMBERED = 128  # amounts for which a block remembers its shortages, and a skyline its runs
NEAR = 2  # blocks that a search scans, before it uses `_reach` to skip those without a long enough run


class _Block:
    """`values[i]` holds over [`times[i]`, `times[i + 1]`), so `times` is one longer."""

    __slots__ = ("_shortages", "times", "values")

    def __init__(self, times: "array[int]", values: "array[int]") -> None:
        self.times = times
        self.values = values
        self._shortages: dict[int, tuple[int, int, int]] = {}

    def search(self, amount: int, start: int, length: int, latest: int) -> tuple[int, bool]:
        """Advance `start` past this block's shortages. True once it begins a run that is long enough."""
        times, values = self.times, self.values
        if start <= times[0] and len(values) > FEW:
            first, last_end, longest = self.survey(amount)
            if first - start >= length:
                return start, True
            if first == times[-1]:
                return start, False
            if longest < length:
                return last_end, False
        index = bisect_right(times, start, 1) - 1
        for end, value in zip(times[index + 1 : index + 1 + FEW], values[index : index + FEW], strict=True):
            if value < amount:
                start = end
                if start > latest:
                    return start, False
            elif end - start >= length:
                return start, True
        if index + FEW >= len(values):
            return start, False
        starts, ends = self._runs(amount, start, index + FEW)
        enough = ends - starts >= length
        run = enough.argmax()
        return (int(starts[run]), True) if enough[run] else (int(starts[-1]), False)

    def survey(self, amount: int) -> tuple[int, int, int]:
        """Where the first shortage starts, where the last one ends, and the longest run without one."""
        if known := self._shortages.get(amount):
            return known
        starts, ends = self._runs(amount, self.times[0], 0)
        if len(self._shortages) >= REMEMBERED:
            self._shortages.clear()
        found = self._shortages[amount] = int(ends[0]), int(starts[-1]), int((ends - starts).max())
        return found

    def _runs(self, amount: int, start: int, index: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The runs between shortages, from step `index` on, the first of which began at `start`."""
        times = _view(self.times)[index:]
        short = (_view(self.values)[index:] < amount).nonzero()[0]
        starts, ends = np.empty((2, len(short) + 1), np.int64)
        starts[0], starts[1:] = start, times[1:][short]
        ends[:-1], ends[-1] = times[short], times[-1]
        return starts, ends

    def plus(self, start: int, end: int, amount: int) -> "_Block":
        """Add a piece that begins after this block's first instant."""
        times, values = self.times[:], self.values[:]
        first, last = bisect_left(times, start), bisect_left(times, end) + 1
        if times[first] != start:
            times.insert(first, start)
            values.insert(first, values[first - 1])
        else:
            last -= 1
        if times[last] != end:
            times.insert(last, end)
            values.insert(last, values[last - 1])
        if last - first > FEW:
            rough = _view(values)[first:last].astype(np.float64) + amount
            _view(values)[first:last] += amount
            _refuse_wrapped(_view(values)[first:last], rough)
        else:
            for index in range(first, last):
                values[index] += amount
        for index in (last, first):
            if index < len(values) and values[index] == values[index - 1]:
                del times[index], values[index]
        return _Block(times, values)


class Skyline:
    __slots__ = ("_blocks", "_reaches", "_starts")

    def __init__(self, blocks: list[_Block], starts: list[int]) -> None:
        self._blocks = blocks
        self._starts = starts
        self._reaches: dict[int, NDArray[np.int64]] = {}

    @classmethod
    def flat(cls, amount: int) -> "Skyline":
        return cls([_Block(array("q", [-FOREVER, FOREVER]), array("q", [amount]))], [-FOREVER])

    def earliest(self, amount: int, start: int, length: int, latest: int = FOREVER - 1) -> int:
        """The first time in [start, latest] from which `amount` is free for `length`, or else FOREVER."""
        blocks, starts = self._blocks, self._starts
        index = first = bisect_right(starts, start) - 1
        while True:
            start, found = blocks[index].search(amount, start, length, latest)
            index += 1
            if start > latest:
                return FOREVER
            if found or index == len(blocks):
                return start
            if index - first >= NEAR and start >= starts[index - 1]:
                promising = self._reach(amount)[index - 1 :] >= length
                if not promising[0]:
                    if not (leap := int(promising.argmax())):
                        return FOREVER
                    index += leap - 1
                    start = starts[index]

    def dips(self, amount: int, start: int, end: int) -> Iterator[tuple[int, int, int]]:
        """Each stretch of the window with less than `amount` free, and its lowest value.

        The last may end after the window, where its step does.
        """
        since = until = lowest = FOREVER
        for block, first, last in self._spans(start, end):
            times, values = block.times[first : last + 1], block.values[first:last]
            if len(values) > FEW and not (low := int(_view(values).min())) < amount <= _view(values).max():
                times, values = array("q", (times[0], times[-1])), array("q", (low,))  # all on one side
            for begins, ends, value in zip(times, times[1:], values, strict=False):
                if value >= amount:
                    continue
                if begins == until:
                    until, lowest = ends, min(value, lowest)
                    continue
                if since < FOREVER:
                    yield since, until, lowest
                since, until, lowest = max(begins, start), ends, value
        if since < FOREVER:
            yield since, until, lowest

    def least(self, start: int, end: int) -> int:
        """The lowest value over a window that is not empty."""
        return min(
            min(block.values[first:last])
            if last - first <= FEW
            else int(_view(block.values)[first:last].min())
            for block, first, last in self._spans(start, end)
        )

    def lows(self, edges: NDArray[np.int64]) -> NDArray[np.int64]:
        """The lowest value between each of these rising times and the next."""
        spans = list(self._spans(int(edges[0]), int(edges[-1])))
        times = np.concatenate([_view(block.times)[first:last] for block, first, last in spans])
        values = np.concatenate([_view(block.values)[first:last] for block, first, last in spans])
        firsts = times.searchsorted(edges[:-1], "right") - 1
        lasts = times.searchsorted(edges[1:], "left") - 1
        lows: NDArray[np.int64] = np.minimum(np.minimum.reduceat(values, firsts), values[lasts])
        return lows

    def first_below(self, amount: int, start: int, end: int) -> int:
        """The first time in the window at which less than `amount` is free, or else `end`."""
        for block, first, last in self._spans(start, end):
            if last - first > FEW:
                first += int((_view(block.values)[first:last] < amount).argmax())
                last = first + 1
            for index in range(first, last):
                if block.values[index] < amount:
                    return max(start, block.times[index])
        return end

    def steps(self) -> "tuple[array[int], array[int]]":
        """All its times and values, as in a block. They may be shared, so they are never changed."""
        if len(self._blocks) == 1:
            return self._blocks[0].times, self._blocks[0].values
        times, values = array("q"), array("q")
        for block in self._blocks:
            times[-1:] = block.times
            values += block.values
        return times, values

    def plus(self, pieces: Sequence[Piece]) -> "Skyline":
        """Raises OverflowError where a sum leaves int64."""
        if len(pieces) > 8:
            return self._rebuilt(pieces)
        skyline = self
        for piece in pieces:
            skyline = skyline._plus_one(piece)
        return skyline

    def _reach(self, amount: int) -> NDArray[np.int64]:
        """For each block, the longest run with `amount` free that it has a part in, counted from there on."""
        if (known := self._reaches.get(amount)) is not None:
            return known
        reach, next_shortage = [], 3 * FOREVER
        for block in reversed(self._blocks):
            first, last_end, longest = block.survey(amount)
            reach.append(max(longest, next_shortage - last_end) if last_end < FOREVER else longest)
            next_shortage = first if first < block.times[-1] else next_shortage
        if len(self._reaches) >= REMEMBERED:
            self._reaches.clear()
        found = self._reaches[amount] = np.array(reach[::-1], np.int64)
        return found

    def _spans(self, start: int, end: int) -> Iterator[tuple[_Block, int, int]]:
        for index in range(bisect_right(self._starts, start) - 1, bisect_left(self._starts, end)):
            block = self._blocks[index]
            first = bisect_right(block.times, start, 1) - 1
            yield block, first, bisect_left(block.times, end, first, len(block.values))

    def _plus_one(self, piece: Piece) -> "Skyline":
        start, end, _ = piece
        index = bisect_right(self._starts, start) - 1
        block = self._blocks[index]
        inside = block.times[0] < start and (end < block.times[-1] or block.times[-1] == FOREVER)
        fewest = BLOCK // 8 if len(self._blocks) > 1 else 0
        if not inside or not fewest <= len(block.values) <= 2 * BLOCK:
            return self._rebuilt([piece])
        blocks = self._blocks.copy()
        blocks[index] = block.plus(*piece)
        return Skyline(blocks, self._starts)

    def _rebuilt(self, pieces: Sequence[Piece]) -> "Skyline":
        """Add pieces in one pass over the blocks that they touch and their neighbours, then cut anew."""
        starts, ends, amounts = np.array(pieces, np.int64).T
        low = max(bisect_right(self._starts, starts.min()) - 2, 0)
        high = bisect_right(self._starts, ends.max()) + 1
        old = self._blocks[low:high]
        limit = old[-1].times[-1]
        values = np.concatenate([_view(block.values) for block in old])

        times = np.concatenate([*(_view(block.times)[:-1] for block in old), starts, ends])
        order = times.argsort(kind="stable")
        times = times[order]
        rough = np.concatenate([np.diff(values.astype(float), prepend=0), amounts, -amounts])[order].cumsum()
        values = np.concatenate([np.diff(values, prepend=0), amounts, -amounts])[order].cumsum()
        settled = np.append(times[1:] != times[:-1], True) & (times < limit)
        times, values = times[settled], values[settled]
        _refuse_wrapped(values, rough[settled])
        changed = np.append(True, values[1:] != values[:-1])
        times, values = np.append(times[changed], limit), values[changed]

        count = -(-len(values) // BLOCK)
        new = [
            _Block(array("q", times[first : last + 1].tobytes()), array("q", values[first:last].tobytes()))
            for first, last in pairwise(len(values) * cut // count for cut in range(count + 1))
        ]
        return Skyline(
            self._blocks[:low] + new + self._blocks[high:],
            self._starts[:low] + [block.times[0] for block in new] + self._starts[high:],
        )


def _refuse_wrapped(sums: NDArray[np.int64], rough: NDArray[np.float64]) -> None:
    """numpy wraps round silently, which would show an overbooked instance as free. Floats do not wrap."""
    if np.abs(sums - rough).max() > 2.0**63:
        raise OverflowError("the amounts add up to more than 64 bits")


def _view(numbers: "array[int]") -> NDArray[np.int64]:
    return np.frombuffer(numbers, np.int64)
