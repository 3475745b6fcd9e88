"""A million users with a day of claims: the memory they take, and a restart after a crash."""

import time
from datetime import timedelta

from .. import results
from ..bench import Bench
from ..inputs import ending
from ..process import Cost, cpu_seconds, memory_bytes
from ..report import mebibytes, peak, rounded, spread
from ..weir import Live
from ..workloads import DAY, END, END_MS, RISK_CHECKS, Traffic

USERS, CLAIMS = 1_000_000, 10_000_000
MEMORY_TARGET_BYTES = 2**30
RESTART_TARGET_SECONDS = 10
TIMEOUT_SECONDS = 300


def cost_so_far(weir: Live) -> Cost:
    pid, wall_seconds = weir.process.pid, time.monotonic() - weir.process.started
    return Cost(cpu_seconds(f"/proc/{pid}"), wall_seconds, memory_bytes(pid, "VmHWM"))


def await_checkpoint(weir: Live) -> None:
    """Until all that has been read is saved."""
    read_at = time.monotonic()

    def is_saved() -> bool:
        time.sleep(0.2)
        # A checkpoint that ends a moment after the last record may have begun before it.
        return weir.metric("checkpoint_age_seconds") < time.monotonic() - read_at - 2

    weir.process.wait_until(is_saved, TIMEOUT_SECONDS)


def measure(bench: Bench) -> None:
    if RISK_CHECKS not in bench.jobs:
        return
    report, scale = bench.report, bench.options.scale
    traffic = Traffic("rewards", CLAIMS * scale / DAY, round(USERS * scale), DAY)
    source = bench.topics.generate(traffic)
    file, sinks = bench.wire(bench.kafka_only(RISK_CHECKS), source)

    with bench.weir.live(file, *bench.threads) as weir:

        def has_read_all() -> bool:
            time.sleep(0.2)
            return weir.metric("records_read_total") >= source.records

        weir.process.wait_until(has_read_all, TIMEOUT_SECONDS)
        await_checkpoint(weir)
        filling, state_bytes = cost_so_far(weir), weir.metric("state_bytes")
    saved = (bench.weir.project / "state" / file.stem).iterdir()
    saved_bytes = sum(part.stat().st_size for part in saved)

    restarts = []
    with bench.kafka.reader(sinks) as reader:
        for repeat in range(1, bench.options.repeats + 1):
            # The alert on these claims needs the day's window, so it shows that the state is back.
            later = timedelta(minutes=2 * repeat)
            bench.kafka.send(source.name, ending(traffic, END + later))
            end_ms = END_MS + later.seconds * 1000

            def has_alerted(end_ms: int = end_ms) -> bool:
                rows = map(results.row, reader.poll(0.01))
                return any(r.end_ms == end_ms and "daily_cap" in r.exact for r in rows)

            with bench.weir.live(file, *bench.threads) as weir:
                weir.process.wait_until(has_alerted, TIMEOUT_SECONDS)
                restarts.append(cost_so_far(weir))

    report.keep("large_state/filling", traffic.events, [filling])
    report.keep("large_state/restarts", 0, restarts)
    restart_seconds = [cost.wall_seconds for cost in restarts]
    title = f"{traffic.keys:,} users with {traffic.events:,} claims in a day"
    table = report.table(title, "what", "value")
    table.add("claims per CPU second", rounded(traffic.events / filling.cpu_seconds))
    table.add("window state", mebibytes(state_bytes))
    table.add("checkpoint on disk", mebibytes(saved_bytes))
    table.add("peak memory while reading them", peak([filling]))
    table.add("peak memory on a restart", peak(restarts))
    table.add("seconds from a restart to a committed alert", spread(restart_seconds))
    costs = [filling, *restarts]
    fits = all(cost.peak_bytes <= MEMORY_TARGET_BYTES for cost in costs)
    report.target(f"{title} fit in {mebibytes(MEMORY_TARGET_BYTES)}", peak(costs), fits)
    report.target(
        f"a restart with them takes under {RESTART_TARGET_SECONDS} s",
        f"at most {rounded(max(restart_seconds))} s",
        max(restart_seconds) < RESTART_TARGET_SECONDS,
    )
