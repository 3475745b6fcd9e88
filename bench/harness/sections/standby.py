"""A leader with a large state in object storage is killed, and its standby takes over."""

import time
from contextlib import AbstractContextManager, ExitStack
from datetime import datetime, timedelta
from pathlib import Path

from ..bench import Bench
from ..inputs import Topic
from ..report import mebibytes, rounded, spread
from ..restarts import (
    DAILY_CAP,
    TIMEOUT_SECONDS,
    await_checkpoint,
    await_records,
    has_probed_alert,
    send_probes,
)
from ..weir import Live
from ..workloads import DAY, END, RISK_CHECKS, Traffic

USERS, CLAIMS = 1_500_000, 15_000_000
STATE_TARGET_BYTES, TARGET_SECONDS = 2**30, 10


def start(bench: Bench, file: Path) -> AbstractContextManager[Live]:
    """With a cache of its own, so that it cannot see another process end, as on another machine."""
    options = [
        f"--state-dir={bench.services.bucket()}/state",
        f"--cache-dir={bench.weir.unique('cache')}",
        f"--set=daily_cap={DAILY_CAP}",
    ]
    return bench.weir.live(file, *options, *bench.threads)


def take_over(
    bench: Bench,
    source: Topic,
    sinks: list[str],
    end: datetime,
    leader: Live,
    standby: Live,
) -> float:
    """Seconds from the leader's death until an alert on records sent after it is committed."""
    with bench.kafka.reader(sinks) as reader:
        reader.skip_to_end()
        died = time.monotonic()
        leader.process.kill()
        send_probes(bench, source, end)
        standby.process.wait_until(
            lambda: has_probed_alert(reader, end), TIMEOUT_SECONDS
        )
        return time.monotonic() - died


def measure(bench: Bench) -> None:
    if RISK_CHECKS not in bench.jobs:
        return
    traffic = Traffic("rewards", CLAIMS / DAY, USERS, DAY).thinned(bench.options.scale)
    source = bench.topics.generate(traffic)
    file, sinks = bench.wire(bench.kafka_only(RISK_CHECKS), source)
    sizes, seconds = [], []
    with ExitStack() as processes:
        leader = processes.enter_context(start(bench, file))
        await_records(leader, source.records)
        for repeat in range(1, bench.options.repeats + 1):
            await_checkpoint(leader)
            standby = processes.enter_context(start(bench, file))
            sizes.append(leader.metric("state_disk_bytes"))
            end = END + timedelta(minutes=2 * repeat)
            seconds.append(take_over(bench, source, sinks, end, leader, standby))
            leader = standby

    table = bench.report.table(
        f"A standby for {traffic.keys:,} users with {traffic.events:,} claims in a day",
        "state in object storage",
        "s from the leader's death to a committed alert",
    )
    table.add(mebibytes(min(sizes)), spread(seconds))
    bench.report.target(
        f"with {mebibytes(STATE_TARGET_BYTES)} of state, a standby's first result "
        f"comes within {TARGET_SECONDS} s",
        f"at most {rounded(max(seconds))} s, with {mebibytes(min(sizes))}",
        max(seconds) < TARGET_SECONDS and min(sizes) >= STATE_TARGET_BYTES,
    )
