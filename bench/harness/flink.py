"""Flink, as a mini cluster in one JVM that stays warm from job to job."""

import time
from contextlib import suppress
from pathlib import Path

from . import BENCH, results, sql
from .inputs import Topic
from .kafka import Kafka
from .peer import Peer
from .process import Process, cpu_seconds
from .weir import Weir
from .workloads import END_MS, Workload

WARM_UP_SECONDS = 8
KAFKA = "'connector' = 'kafka', 'properties.bootstrap.servers' = '{}'"
SOURCE = (
    "'scan.startup.mode' = 'earliest-offset', 'properties.max.poll.records' = '5000'"
)
JSON = "'format' = 'json', 'json.timestamp-format.standard' = 'ISO-8601'"
SINK = "'sink.delivery-guarantee' = 'at-least-once'"


class Flink(Peer):
    name = "flink"

    def __init__(self, weir: Weir, folder: Path) -> None:
        self.weir, self.folder = weir, folder
        folder.mkdir(exist_ok=True)
        log = folder / f"{weir.unique('flink')}.log"
        self.process = Process([BENCH / "flink/launch", folder], log, converse=True)
        self.version = self.answer()
        self.compilers = [
            thread
            for thread in Path(f"/proc/{self.process.pid}/task").iterdir()
            if is_compiler(thread)
        ]

    def answer(self) -> str:
        assert self.process.child.stdout
        if line := self.process.child.stdout.readline():
            return str(line.strip())
        raise self.process.failure()

    def command(self, line: str) -> None:
        print(line, file=self.process.child.stdin, flush=True)
        self.answer()

    def query(self, workload: Workload) -> str:
        settings = self.weir.settings()
        kafka = KAFKA.format(settings["kafka_brokers"])
        settings["source"] = f"{kafka}, {SOURCE}"
        settings["json_source"] = f"{kafka}, {SOURCE}, {JSON}"
        settings["sink"] = f"{kafka}, {SINK}, {JSON}"
        text = (BENCH / "flink/jobs" / f"{workload.name}.sql").read_text()
        return sql.filled(text, settings)

    def prepare(self, workload: Workload, source: Topic, kafka: Kafka) -> Topic:
        """Warms up the JIT compiler."""
        with self.job(workload, source, kafka) as reader:
            deadline = time.monotonic() + WARM_UP_SECONDS
            while time.monotonic() < deadline:
                if any(results.row(each).end_ms >= END_MS for each in reader.poll(0.2)):
                    break
            self.check()
        return source

    def start(self, query: str) -> None:
        file = self.folder / "job.sql"
        file.write_text(query)
        self.command(f"start {file}")

    def check(self) -> None:
        self.command("check")

    def stop(self) -> None:
        self.command("stop")

    def compiler_cpu_seconds(self) -> float:
        return sum(map(cpu_seconds, self.compilers))

    def close(self) -> None:
        self.process.kill()


def is_compiler(thread: Path) -> bool:
    with suppress(OSError):
        return "CompilerThre" in (thread / "comm").read_text()
    return False
