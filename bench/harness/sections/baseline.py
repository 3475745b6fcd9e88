"""The CPU time of every shipped job, against another build's with its own copy of the job."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from .. import Failure, say
from ..backtests import backtest
from ..bench import Bench
from ..inputs import write_file
from ..process import Cost
from ..report import cpu_spread, median_cpu, rounded
from ..turns import in_turns
from ..weir import Weir
from ..workloads import SHIPPED, Workload

LEAST_REPEATS = 5
# Below this, starting the process is too large a part.
LEAST_CPU_SECONDS = 0.5

# The costs of a build's runs, and its result rows if they were counted.
Runs = tuple[list[Cost], int | None]


class Comparison:
    def __init__(self, ours: Bench, baseline: Bench) -> None:
        self.ours, self.baseline, self.report = ours, baseline, ours.report
        self.repeats = max(LEAST_REPEATS, ours.options.repeats)
        self.scale = ours.options.scale
        self.table = self.report.table(
            f"Beside the baseline ({self.repeats} runs each, in turns)",
            "job",
            "run",
            "events",
            "input from",
            "CPU s",
            "baseline's CPU s",
            "ratio",
            "result rows",
            "baseline's",
        )

    def on_files(self, job: str, maker: Bench) -> list[Runs]:
        sources = [traffic.times(self.scale) for traffic in SHIPPED[job]]
        files = {traffic: write_file(maker.weir, traffic) for traffic in sources}
        try:
            by_build = in_turns(
                self.repeats,
                lambda build: backtest(build.weir, job, files, "--threads=1"),
                [self.ours, self.baseline],
            )
        finally:
            for file in files.values():
                file.unlink()
        return [([run.cost for run in runs], runs[0].result_rows) for runs in by_build]

    def on_topics(self, job: Workload, maker: Bench) -> list[Runs]:
        source = maker.topics.generate(job.traffic.times(self.scale))
        by_build = in_turns(
            self.repeats,
            lambda build: build.from_kafka(job, source),
            [self.ours, self.baseline],
        )
        return [(costs, None) for costs in by_build]

    def measure(
        self, job: str, mode: str, events: int, run: Callable[[Bench], list[Runs]]
    ) -> None:
        target = f"{job}, {mode}: at most 1.0× the baseline's CPU"
        with self.report.attempt(target):
            try:
                maker, by_build = "the baseline", run(self.baseline)
            except Failure as failure:
                say(f"  {job}: {failure}; trying this build's input")
                maker, by_build = "this build", run(self.ours)
            ours, theirs = (costs for costs, _ in by_build)
            self.report.keep(f"baseline/{job}/{mode}/weir", events, ours)
            self.report.keep(f"baseline/{job}/{mode}/baseline", events, theirs)
            ratio = median_cpu(ours) / median_cpu(theirs)
            measured = f"{rounded(ratio)}×"
            times = cpu_spread(ours), cpu_spread(theirs), measured
            rows = ("" if count is None else f"{count:,}" for _, count in by_build)
            self.table.add(job, mode, f"{events:,}", maker, *times, *rows)
            if min(median_cpu(ours), median_cpu(theirs)) < LEAST_CPU_SECONDS:
                measured += f", in runs under {LEAST_CPU_SECONDS} s; raise --scale"
            self.report.target(target, measured, ratio <= 1)


def measure(bench: Bench) -> None:
    binary, scale = bench.options.baseline, bench.options.scale
    if binary is None:
        say("  left out, since there is no --baseline")
        return
    weir = Weir(binary, bench.folder / "baseline", bench.services)
    bench.report.setup.add("baseline", weir.version())
    comparison = Comparison(bench, replace(bench, weir=weir))
    for name in bench.options.shipped:
        events = sum(traffic.times(scale).events for traffic in SHIPPED[name])
        comparison.measure(name, "backtest", events, partial(comparison.on_files, name))
    for job in bench.jobs:
        events, run = (
            job.traffic.times(scale).events,
            partial(comparison.on_topics, job),
        )
        comparison.measure(job.name, "Kafka to Kafka", events, run)
