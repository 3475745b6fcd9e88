"""Puts traffic into topics and files, once for all the runs that read it."""

import json
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

from . import closing
from .kafka import PARTITIONS, Kafka
from .weir import Weir
from .workloads import END, Traffic


@dataclass(frozen=True)
class Topic:
    name: str
    traffic: Traffic
    # With those that close it.
    records: int


def batch_rows(traffic: Traffic) -> int:
    """For Arroyo's source: its default, or more where the traffic soon fills a batch."""
    return 4096 if traffic.rate >= 1000 else 512


def ending(traffic: Traffic, end: datetime) -> list[tuple[int, bytes]]:
    """Closes the windows up to `end` and none of the costly, ever emptier ones after it."""
    offences = closing.offences(traffic.stream, end)
    # Arroyo takes its watermark from a batch's oldest row, so one batch must be all sentinels.
    first, last = (
        closing.sentinel(traffic.stream, end + timedelta(seconds=late))
        for late in (3, 5)
    )
    sentinels = [first] * batch_rows(traffic) + [last]
    return [(n % PARTITIONS, value) for n, value in enumerate(offences)] + [
        (partition, value) for partition in range(PARTITIONS) for value in sentinels
    ]


class Topics:
    def __init__(self, weir: Weir, kafka: Kafka) -> None:
        self.weir, self.kafka = weir, kafka
        self.loaded: dict[Traffic, Topic] = {}

    def generate(self, traffic: Traffic) -> Topic:
        prefix = f"{self.weir.unique('input')}."
        name = prefix + traffic.stream
        self.kafka.create(name)
        self.weir.call("generate", *traffic.arguments(), f"--set=topic_prefix={prefix}")
        return Topic(name, traffic, traffic.events)

    def closed(self, traffic: Traffic) -> Topic:
        if traffic not in self.loaded:
            name, last = self.generate(traffic).name, ending(traffic, END)
            self.kafka.send(name, last)
            self.loaded[traffic] = Topic(name, traffic, traffic.events + len(last))
        return self.loaded[traffic]

    def filled(self, traffic: Traffic, records: list[tuple[bytes, bytes]]) -> Topic:
        """A topic of these keys and values, in this order."""
        name = f"{self.weir.unique('input')}.{traffic.stream}"
        self.kafka.create(name)
        self.kafka.send(name, records)
        return Topic(name, traffic, len(records))

    def wrapped(self, log: Topic) -> Topic:
        """The same access log, with each line as the field `value` of a JSON object."""
        name = self.weir.unique(f"{log.name}.wrapped")
        self.kafka.create(name)
        self.kafka.send(name, self.wrapped_records(log.traffic))
        return Topic(name, log.traffic, log.records)

    def wrapped_records(self, traffic: Traffic) -> Iterator[tuple[bytes | int, bytes]]:
        def wrap(line: bytes) -> bytes:
            return b'{"value":%s}' % json.dumps(line.decode()).encode()

        lines = generated_lines(self.weir, traffic)
        yield from ((line.partition(b" ")[0], wrap(line)) for line in lines)
        yield from ((place, wrap(line)) for place, line in ending(traffic, END))


def generated_lines(weir: Weir, traffic: Traffic) -> list[bytes]:
    command = [str(weir.binary), "generate", *traffic.arguments()]
    return subprocess.check_output([*command, "--output=-"]).splitlines()


def write_file(weir: Weir, traffic: Traffic) -> Path:
    folder = weir.project / weir.unique("input")
    weir.call("generate", *traffic.arguments(), "--output", folder)
    return next(folder.iterdir())
