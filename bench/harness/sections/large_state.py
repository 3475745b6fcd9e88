"""A million users with a day of claims, under memory limits that hold all of it and far less."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from .. import Failure, results
from ..bench import Bench
from ..report import Report, mebibytes, peak, rounded, speeds, spread
from ..restarts import FilledPipeline, send_probes
from ..results import Row
from ..workloads import DAY, END, RISK_CHECKS, Traffic

USERS, CLAIMS = 1_000_000, 10_000_000
AMPLE_LIMIT_BYTES = 16 * 2**30
STATE_PER_LIMIT = 10
FIXED_LIMIT_BYTES, PEAK_TARGET_BYTES = 128 * 2**20, 512 * 2**20
RESTART_TARGET_SECONDS = 10

# The runs, by their limit.
AMPLE, TIGHT, FIXED = "ample", "a tenth of the state", "fixed"
Pipelines = dict[str, FilledPipeline]


@contextmanager
def attempt(report: Report, pipelines: Pipelines, name: str) -> Iterator[None]:
    """A run that fails is left out from then on, which misses its targets."""
    try:
        yield
    except Failure as failure:
        report.failed(f"large state, limit: {name}", failure)
        pipelines.pop(name, None)


def run_all(bench: Bench, traffic: Traffic) -> tuple[Pipelines, dict[str, list[Row]]]:
    """Returns the runs that lasted, and their results."""
    report, repeats = bench.report, bench.options.repeats
    source = bench.topics.generate(traffic)
    ample = FilledPipeline(bench, source, AMPLE_LIMIT_BYTES)
    if not ample.memory_bytes:
        raise Failure("Weir reported no weir_state_bytes")
    pipelines, tenth = {AMPLE: ample}, int(ample.memory_bytes / STATE_PER_LIMIT)
    for name, limit_bytes in [(TIGHT, tenth), (FIXED, FIXED_LIMIT_BYTES)]:
        with attempt(report, pipelines, name):
            pipelines[name] = FilledPipeline(bench, source, limit_bytes)
    for repeat in range(1, repeats + 1):
        end, is_last = END + timedelta(minutes=2 * repeat), repeat == repeats
        send_probes(bench, source, end)
        ample.restart(end, is_last=is_last)
        for name in [name for name in pipelines if name != AMPLE]:
            with attempt(report, pipelines, name):
                pipelines[name].restart(end, is_last=is_last)
    return pipelines, {name: run.rows(end) for name, run in pipelines.items()}


def tabulate(
    report: Report, traffic: Traffic, pipelines: Pipelines, rows: dict[str, list[Row]]
) -> None:
    table = report.table(
        f"{traffic.keys:,} users with {traffic.events:,} claims in a day (read once)",
        "memory limit",
        "state in memory",
        "state on disk",
        "claims per CPU second",
        "wall s",
        "peak memory",
        "on a restart",
        "s from a restart to a committed alert",
        "result rows",
    )
    for name, run in pipelines.items():
        report.keep(f"large_state/{name}/filling", traffic.events, [run.filling])
        report.keep(f"large_state/{name}/restarts", 0, run.restarts)
        table.add(
            f"{mebibytes(run.limit_bytes)} ({name})",
            mebibytes(run.memory_bytes),
            mebibytes(run.disk_bytes) if run.disk_bytes else "not exported",
            speeds(traffic.events, [run.filling]),
            rounded(run.reading_seconds),
            peak([run.filling]),
            peak(run.restarts),
            spread(cost.wall_seconds for cost in run.restarts),
            f"{len(rows[name]):,}",
        )


def judge_tight(report: Report, pipelines: Pipelines, is_equal: bool) -> None:
    subject = f"state of {STATE_PER_LIMIT}× the memory limit"
    holds, speed, equal, restart = targets = [
        f"{subject}: no more than the limit stays in memory",
        f"{subject}: at least a third of the speed, by CPU time",
        f"{subject}: equal results, also after restarts",
        f"{subject}: a restart takes under {RESTART_TARGET_SECONDS} s",
    ]
    if TIGHT not in pipelines:
        for target in targets:
            report.target(target, "failed", False)
        return
    ample, tight = pipelines[AMPLE], pipelines[TIGHT]
    held = f"{mebibytes(tight.memory_bytes)} of {mebibytes(ample.memory_bytes)}"
    report.target(holds, held, tight.memory_bytes <= tight.limit_bytes)
    ratio = ample.filling.cpu_seconds / tight.filling.cpu_seconds
    by_clock = ample.reading_seconds / tight.reading_seconds
    measured = f"{rounded(ratio)}× ({rounded(by_clock)}× by the clock)"
    report.target(speed, measured, ratio >= 1 / 3)
    report.target(equal, "equal" if is_equal else "DIFFER", is_equal)
    slowest = max(cost.wall_seconds for cost in tight.restarts)
    measured = f"at most {rounded(slowest)} s"
    report.target(restart, measured, slowest < RESTART_TARGET_SECONDS)


def judge_fixed(report: Report, traffic: Traffic, run: FilledPipeline | None) -> None:
    target = (
        f"{traffic.keys:,} users with {traffic.events:,} claims peak under "
        f"{mebibytes(PEAK_TARGET_BYTES)}, with a limit of {mebibytes(FIXED_LIMIT_BYTES)}"
    )
    if run is None:
        report.target(target, "failed", False)
        return
    fits = all(cost.peak_bytes < PEAK_TARGET_BYTES for cost in run.costs)
    report.target(target, peak(run.costs), fits)


def measure(bench: Bench) -> None:
    if RISK_CHECKS not in bench.jobs:
        return
    report = bench.report
    traffic = Traffic("rewards", CLAIMS / DAY, USERS, DAY).thinned(bench.options.scale)
    pipelines, rows = run_all(bench, traffic)
    tabulate(report, traffic, pipelines, rows)
    differences = {name: results.difference(rows[AMPLE], rows[name]) for name in rows}
    for name, difference in differences.items():
        if difference:
            report.problems.add(f"large state, limit: {name}", difference)
    judge_tight(report, pipelines, is_equal=not differences.get(TIGHT))
    judge_fixed(report, traffic, pipelines.get(FIXED))
