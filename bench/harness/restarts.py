"""Fills a live pipeline of risk checks with state, kills it, and times its return."""

import time
from contextlib import AbstractContextManager
from datetime import datetime, timedelta

from . import closing, results
from .bench import Bench
from .inputs import Topic, ending
from .kafka import PARTITIONS, Reader
from .process import Cost, cpu_seconds, memory_bytes
from .results import Row
from .weir import Live
from .workloads import RISK_CHECKS

TIMEOUT_SECONDS = 600
# About one user in a hundred earns more, so that many results rest on old state.
DAILY_CAP = 6000
PROBED_USERS = 1000


def milliseconds(moment: datetime) -> int:
    return round(moment.timestamp() * 1000)


def send_probes(bench: Bench, source: Topic, end: datetime) -> None:
    """Takes some users over the cap. Their alerts hold the day's sum, so show that it was kept."""
    users, moment = source.traffic.keys, end - timedelta(seconds=1)
    claim = {"tag": "probe", "op_id": end.isoformat(), "amount": DAILY_CAP + 1}
    probes = [
        (n % PARTITIONS, closing.line(moment, {**claim, "user_id": f"user-{n}"}))
        for n in range(1, users + 1, max(1, users // PROBED_USERS))
    ]
    bench.kafka.send(source.name, [*probes, *ending(source.traffic, end)])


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
    # A process that has died has no metrics, which reads as an age of 0.
    weir.process.check()


def await_records(weir: Live, records: int) -> None:
    def has_read_all() -> bool:
        time.sleep(0.2)
        return weir.metric("records_read_total") >= records

    weir.process.wait_until(has_read_all, TIMEOUT_SECONDS)


def has_probed_alert(reader: Reader, end: datetime) -> bool:
    """Whether the next rows have an alert on the probes before `end`."""
    rows, end_ms = map(results.row, reader.poll(0.01)), milliseconds(end)
    return any(row.end_ms == end_ms and "daily_cap" in row.exact for row in rows)


class FilledPipeline:
    """Has read and saved all of `source`, and is not running."""

    def __init__(self, bench: Bench, source: Topic, limit_bytes: int) -> None:
        self.bench, self.limit_bytes = bench, limit_bytes
        self.file, self.sinks = bench.wire(bench.kafka_only(RISK_CHECKS), source)
        self.restarts: list[Cost] = []
        with self.live() as weir:
            await_records(weir, source.records)
            self.reading_seconds = cost_so_far(weir).wall_seconds
            await_checkpoint(weir)
            self.filling = cost_so_far(weir)
            self.memory_bytes = weir.metric("state_bytes")
            self.disk_bytes = weir.metric("state_disk_bytes")
            weir.process.check()

    def live(self) -> AbstractContextManager[Live]:
        options = f"--memory-limit={self.limit_bytes}", f"--set=daily_cap={DAILY_CAP}"
        return self.bench.weir.live(self.file, *options, *self.bench.threads)

    def restart(self, end: datetime, *, is_last: bool) -> None:
        """Until an alert on the probes before `end` is committed."""
        with self.bench.kafka.reader(self.sinks) as reader:
            # So that the time to read the earlier alerts is not counted.
            reader.skip_to_end()
            with self.live() as weir:
                weir.process.wait_until(
                    lambda: has_probed_alert(reader, end), TIMEOUT_SECONDS
                )
                self.restarts.append(cost_so_far(weir))
                if is_last:
                    await_checkpoint(weir)

    def rows(self, end: datetime) -> list[Row]:
        with self.bench.kafka.reader(self.sinks) as reader:
            rows = map(results.row, reader.read_all())
        return [row for row in rows if row.end_ms <= milliseconds(end)]

    @property
    def costs(self) -> list[Cost]:
        return [self.filling, *self.restarts]
