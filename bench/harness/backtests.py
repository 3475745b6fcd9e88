"""One run of a shipped job on files."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from .process import Cost
from .weir import Weir
from .workloads import Traffic


class Backtest(NamedTuple):
    cost: Cost
    result_rows: int


def backtest(
    weir: Weir, job: str, files: Mapping[Traffic, Path], *options: str
) -> Backtest:
    [events] = {traffic.events for traffic in files}
    output = weir.project / weir.unique("results")
    inputs = [f"--input={traffic.stream}={file}" for traffic, file in files.items()]
    cost = weir.run(weir.pipeline(job), events, *inputs, f"--output={output}", *options)
    rows = sum(map(count_lines, output.glob("*.jsonl")))
    shutil.rmtree(output)
    return Backtest(cost, rows)


def count_lines(file: Path) -> int:
    with file.open("rb") as lines:
        return sum(1 for _ in lines)
