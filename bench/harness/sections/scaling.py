"""What ten times the events cost, read from Kafka."""

from ..bench import Bench
from ..report import median_cpu, peak, rounded, speeds
from ..workloads import ALONE

SMALLER_EVENTS = 300_000


def measure(bench: Bench) -> None:
    report = bench.report
    table = report.table(
        "Ten times the events (the larger input runs once)",
        "job",
        "events, in event time",
        "events per CPU second",
        "CPU s",
        "peak memory",
    )
    for job in bench.jobs:
        target = f"{job.name}: ten times the events cost at most 12× the CPU"
        with report.attempt(target):
            smaller = ALONE[job.name].of(SMALLER_EVENTS * bench.options.scale)
            sizes = [(smaller, bench.options.repeats), (smaller.times(10), 1)]
            query, cpu_seconds = bench.kafka_only(job), []
            for traffic, repeats in sizes:
                source = bench.topics.generate(traffic)
                costs = [bench.catch_up(query, source)[0] for _ in range(repeats)]
                cpu_seconds.append(median_cpu(costs))
                events = traffic.events
                report.keep(f"scaling/{job.name}/{events}", events, costs)
                speed, cpu = speeds(events, costs), rounded(cpu_seconds[-1])
                table.add(job.name, str(traffic), speed, cpu, peak(costs))
            growth = cpu_seconds[1] / cpu_seconds[0]
            report.target(target, f"{rounded(growth)}×", growth <= 12)
