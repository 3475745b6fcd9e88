"""What a day of claims costs from a few users, against as many claims from many."""

from functools import partial

from ..backtests import backtest
from ..bench import Bench
from ..inputs import write_file
from ..process import Cost
from ..report import cpu_spread, median_cpu, peak, rounded
from ..turns import in_turns
from ..workloads import DAY, RISK_CHECKS, Traffic

# Over a whole day, so that the longest window holds them all and even the few break no rule.
CLAIMS = 500_000
FEW_USERS, MANY_USERS = 400, 50_000
TARGET_RATIO = 1.5


def on_files(bench: Bench, cases: list[Traffic]) -> list[list[Cost]]:
    files = {traffic: write_file(bench.weir, traffic) for traffic in cases}

    def run(traffic: Traffic) -> Cost:
        file = {traffic: files[traffic]}
        return backtest(bench.weir, RISK_CHECKS.name, file, "--threads=1").cost

    return in_turns(bench.options.repeats, run, cases)


def on_topics(bench: Bench, cases: list[Traffic]) -> list[list[Cost]]:
    sources = [bench.topics.generate(traffic) for traffic in cases]
    run = partial(bench.from_kafka, RISK_CHECKS)
    return in_turns(bench.options.repeats, run, sources)


def measure(bench: Bench) -> None:
    if RISK_CHECKS not in bench.jobs:
        return
    report = bench.report
    few, many = (
        Traffic("rewards", CLAIMS / DAY, users, DAY).thinned(bench.options.scale)
        for users in (FEW_USERS, MANY_USERS)
    )
    title = f"Busy keys: {few.events:,} claims in a day"
    table = report.table(title, "run", "users", "CPU s", "peak memory")
    for mode, run in [("backtest", on_files), ("Kafka to Kafka", on_topics)]:
        target = (
            f"busy keys, {mode}: {few.keys:,} users cost at most "
            f"{TARGET_RATIO}× the CPU of {many.keys:,}"
        )
        with report.attempt(target):
            by_users = run(bench, [few, many])
            for traffic, costs in zip([few, many], by_users):
                report.keep(f"busy_keys/{mode}/{traffic.keys}", traffic.events, costs)
                table.add(mode, f"{traffic.keys:,}", cpu_spread(costs), peak(costs))
            ratio = median_cpu(by_users[0]) / median_cpu(by_users[1])
            report.target(target, f"{rounded(ratio)}×", ratio <= TARGET_RATIO)
