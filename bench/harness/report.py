"""Collects tables, targets and raw samples, and writes them as Markdown and JSON."""

import json
import statistics
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path

from . import Failure, say
from .process import Cost


@dataclass
class Table:
    title: str
    columns: Sequence[str]
    rows: list[Sequence[str]] = field(default_factory=list)

    def add(self, *cells: str) -> None:
        self.rows.append(cells)
        say(f"  {' | '.join(cells)}")

    def markdown(self) -> str:
        rows = [self.columns, *self.rows]
        widths = [max(map(len, column)) for column in zip(*rows)]
        rows.insert(1, ["-" * width for width in widths])
        lines = (" | ".join(map(str.ljust, row, widths)) for row in rows)
        return f"## {self.title}\n\n" + "".join(f"| {line} |\n" for line in lines)


class Report:
    def __init__(self) -> None:
        self.setup = Table("Setup", ["what", "value"])
        self.tables: list[Table] = []
        self.targets = Table("Targets", ["target", "measured", "verdict"])
        self.problems = Table("Failures and differing results", ["where", "what"])
        self.samples: dict[str, object] = {}

    def table(self, title: str, *columns: str) -> Table:
        self.tables.append(Table(title, columns))
        return self.tables[-1]

    def keep(self, name: str, events: int, costs: Iterable[Cost]) -> None:
        self.samples[name] = [{"events": events, **asdict(cost)} for cost in costs]

    def target(self, target: str, measured: str, is_met: bool) -> None:
        self.targets.add(target, measured, "met" if is_met else "MISSED")

    def failed(self, what: str, failure: Failure) -> None:
        self.problems.add(what, " ".join(str(failure).replace("|", "/").split()))

    @contextmanager
    def attempt(self, what: str) -> Iterator[None]:
        try:
            yield
        except Failure as failure:
            self.failed(what, failure)
            self.targets.add(what, "failed", "MISSED")

    def filled_tables(self) -> list[Table]:
        tables = [self.setup, *self.tables, self.targets, self.problems]
        return [table for table in tables if table.rows]

    def markdown(self) -> str:
        return "\n".join(table.markdown() for table in self.filled_tables())

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "results.md").write_text(self.markdown())
        tables = [asdict(table) for table in self.filled_tables()]
        whole = {"tables": tables, "samples": self.samples}
        (folder / "results.json").write_text(json.dumps(whole, indent=1) + "\n")


def median_cpu(costs: Iterable[Cost]) -> float:
    return statistics.median(cost.cpu_seconds for cost in costs)


def cpu_spread(costs: Iterable[Cost]) -> str:
    return spread(cost.cpu_seconds for cost in costs)


def median_wall(costs: Iterable[Cost]) -> float:
    return statistics.median(cost.wall_seconds for cost in costs)


def rounded(number: float) -> str:
    """Three digits are all that a repeat confirms."""
    return f"{float(f'{number:.3g}'):,.12g}"


def spread(numbers: Iterable[float]) -> str:
    """The median, then the least and the most."""
    ordered = sorted(numbers)
    median = rounded(statistics.median(ordered))
    if len(ordered) == 1:
        return median
    return f"{median} ({rounded(ordered[0])} to {rounded(ordered[-1])})"


def speeds(events: int, costs: Iterable[Cost]) -> str:
    return spread(events / cost.cpu_seconds for cost in costs)


def mebibytes(size_bytes: float) -> str:
    return f"{size_bytes / 2**20:,.0f} MiB"


def peak(costs: Iterable[Cost]) -> str:
    return mebibytes(max(cost.peak_bytes for cost in costs))
