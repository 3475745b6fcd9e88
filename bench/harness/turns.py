"""Repeats the runs that are compared in turns, so that a drift of the machine favours none."""

from collections.abc import Callable, Sequence
from typing import TypeVar

Case = TypeVar("Case")
Result = TypeVar("Result")


def in_turns(
    repeats: int, run: Callable[[Case], Result], cases: Sequence[Case]
) -> list[list[Result]]:
    """The results of each case."""
    rounds = [[run(case) for case in cases] for _ in range(repeats)]
    return [list(results) for results in zip(*rounds)]
