"""What it costs when some events reach Kafka long after their time."""

import json
import random

from ..bench import Bench
from ..inputs import Topic, generated_lines
from ..process import Cost
from ..report import Table, cpu_spread, median_cpu, rounded, spread
from ..results import epoch_ms
from ..turns import in_turns
from ..workloads import (
    INDEX_PRICES,
    LOGIN_ANOMALIES,
    MINUTE,
    RISK_CHECKS,
    Traffic,
    Workload,
)

LATE_SHARE = 0.1
LEAST_DELAY_MS, MOST_DELAY_MS = 3000, 10 * MINUTE * 1000
# Dense, since a row is only late once an earlier batch has moved the watermark past it.
RATE, SECONDS = 500, 20 * MINUTE
TRAFFIC = {
    INDEX_PRICES.name: Traffic("trades", RATE, keys=50, seconds=SECONDS),
    LOGIN_ANOMALIES.name: Traffic("logins", RATE, keys=100_000, seconds=SECONDS),
    RISK_CHECKS.name: Traffic("rewards", RATE, keys=50_000, seconds=SECONDS),
}
# As `weir generate` keys its records.
KEY_FIELDS = {"trades": "symbol", "logins": "user_id", "rewards": "user_id"}


def in_order_and_delayed(bench: Bench, traffic: Traffic) -> list[Topic]:
    dice, records, arrivals_ms = random.Random(1), [], []
    for line in generated_lines(bench.weir, traffic):
        event, is_late = json.loads(line), dice.random() < LATE_SHARE
        delay_ms = dice.randint(LEAST_DELAY_MS, MOST_DELAY_MS) if is_late else 0
        records.append((event[KEY_FIELDS[traffic.stream]].encode(), line))
        # Past the cache, which would keep every event's time.
        arrivals_ms.append(epoch_ms.__wrapped__(event["ts"]) + delay_ms)
    order = sorted(range(len(records)), key=arrivals_ms.__getitem__)
    delayed = [records[n] for n in order]
    return [bench.topics.filled(traffic, each) for each in (records, delayed)]


def compare(bench: Bench, job: Workload, traffic: Traffic, table: Table) -> float:
    in_order, delayed = in_order_and_delayed(bench, traffic)

    def run(source: Topic) -> tuple[Cost, int]:
        file, _ = bench.wire(bench.kafka_only(job), source)
        most_late = source.records if source is delayed else 0
        return bench.weir.run_counting_late(
            file, source.records, *bench.catching_up, most_late=most_late
        )

    runs = in_turns(bench.options.repeats, run, [in_order, delayed])
    usual, late = ([cost for cost, _ in each] for each in runs)
    bench.report.keep(f"late_rows/{job.name}/in_order", traffic.events, usual)
    bench.report.keep(f"late_rows/{job.name}/delayed", traffic.events, late)
    ratio = median_cpu(late) / median_cpu(usual)
    times = cpu_spread(usual), cpu_spread(late), f"{rounded(ratio)}×"
    # A build that drops the late rows has less to do.
    dropped = spread(count for _, count in runs[1])
    table.add(job.name, str(traffic), *times, dropped)
    return ratio


def measure(bench: Bench) -> None:
    report = bench.report
    table = report.table(
        f"From Kafka, with {LATE_SHARE:.0%} of the events {LEAST_DELAY_MS // 1000} s "
        f"to {MOST_DELAY_MS // 60_000} min late",
        "job",
        "events, in event time",
        "CPU s in order",
        "CPU s with late rows",
        "ratio",
        "rows reported as late",
    )
    for job in (job for job in bench.jobs if job.name in TRAFFIC):
        what = f"{job.name}: CPU with late rows, to that in order"
        with report.attempt(what):
            traffic = TRAFFIC[job.name].thinned(bench.options.scale)
            ratio = compare(bench, job, traffic, table)
            report.targets.add(what, f"{rounded(ratio)}×", "no target")
