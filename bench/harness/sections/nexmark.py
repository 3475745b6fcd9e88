"""Nexmark: beside Flink and Arroyo from Kafka to Kafka, and beside DuckDB from files to a file."""

import json
import shutil
import statistics
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from functools import cached_property

from .. import Failure, nexmark, sql
from ..bench import Bench
from ..contest import Contest, contest
from ..kafka import PARTITIONS
from ..memory import GIB, warming
from ..nexmark import Query
from ..peers import Peers
from ..process import Cost
from ..report import median_cpu, rounded, speeds

# By whether a query reads the bids. The other events are so few that start-up would outweigh them.
EVENTS = {True: 2_000_000, False: 16_000_000}
# The joins keep all their input.
WARM_BYTES = 2 * GIB
PEER_TARGET, FLINK_TARGET = 2, 5
# Arroyo's input has no end. Enough rows to fill a batch close its windows, and their own stay open.
SENTINELS = [b"2025-01-01T00:00:00.000Z"] * 4096 + [b"2025-01-01T00:00:02.000Z"]
# Between them they run Flink's decoder, joins, aggregates and both sinks.
WARM_UP = {True: ["q0", "q4"], False: ["q3"]}


class Suite:
    def __init__(self, bench: Bench, peers: Peers, has_bids: bool) -> None:
        self.bench, self.peers, self.folder = bench, peers, bench.duckdb.folder
        self.events = round(EVENTS[has_bids] * bench.options.scale)
        bench.duckdb.generate("nexmark_events", events=self.events, has_bids=has_bids)
        self.labels = str(self.folder / "labels.csv")
        self.counts = {
            name: sum(1 for _ in self.lines(name)) for name in nexmark.TABLES
        }
        self.warm_up = list(WARM_UP[has_bids])

    def lines(self, table: str) -> Iterator[bytes]:
        with (self.folder / f"{table}.jsonl").open("rb") as file:
            yield from map(bytes.rstrip, file)

    def load(self, table: str, times: list[bytes]) -> str:
        """A bidder's bids on an auction share a partition, which keeps their order."""
        topic = self.bench.weir.unique(table)
        self.bench.kafka.create(topic)
        placed = (
            (zlib.crc32(line.partition(b',"price"')[0]) % PARTITIONS, line)
            for line in self.lines(table)
        )
        self.bench.kafka.send(topic, placed)
        fields = b'{"id":0,"seller":0,"auction":0,"bidder":0,"price":0,"ts":"%s"}'
        last = [(n, fields % time) for n in range(PARTITIONS) for time in times]
        self.bench.kafka.send(topic, last)
        return topic

    @cached_property
    def topics(self) -> dict[str, str]:
        return {table: self.load(table, []) for table in nexmark.TABLES}

    @cached_property
    def closed_topics(self) -> dict[str, str]:
        return {table: self.load(table, SENTINELS) for table in nexmark.TABLES}

    def query(self, name: str) -> Query:
        return Query(name, self.bench.duckdb.columns(nexmark.for_duckdb(name), name))

    def on_files(self, query: Query) -> Contest:
        weir, output = self.bench.weir, self.folder / "results"
        file = weir.project / f"{query.name}.sql"
        file.write_text(query.for_weir(self.labels))
        inputs = [f"--input={name}={self.folder}/{name}.jsonl" for name in query.tables]

        def ours() -> Cost:
            shutil.rmtree(output, ignore_errors=True)
            options = [*inputs, f"--output={output}", "--threads=1"]
            return weir.run(file, self.counts, *options, besides="labels")

        theirs, rows = nexmark.for_duckdb(query.name), output / f"{query.name}.jsonl"
        return contest(self.bench, theirs, query.name, ours, rows)

    def from_kafka(self, engine: str, query: Query) -> tuple[Cost, str]:
        """One run, and the topic that it wrote."""
        weir, sink = self.bench.weir, self.bench.weir.unique(query.name)
        topics = {**self.topics, query.name: sink}
        if engine == "weir":
            text = sql.with_topics(query.for_weir(self.labels), topics)
            file, options = weir.prepare(query.name, text), self.bench.catching_up
            return weir.run(file, self.counts, *options, besides="labels"), sink
        text = query.for_flink().replace("${labels}", self.labels)
        if engine == "arroyo":
            text = query.for_arroyo()
            topics |= self.closed_topics if sql.has_window(text) else {}
        self.bench.kafka.create(sink)
        with self.peers.use(engine) as peer:
            wired, limit = (
                sql.with_topics(text, topics),
                self.bench.options.timeout_seconds,
            )
            return peer.measure_to_end(wired, self.bench.kafka, limit), sink

    def final_rows(self, engine: str, query: Query, topic: str) -> Iterator[bytes]:
        with self.bench.kafka.reader([topic]) as reader:
            records = reader.keys_and_values()
            if not query.key:
                yield from (value for _, value in records)
            elif engine != "arroyo":
                yield from filter(None, dict(records).values())
            else:
                held: Counter[str] = Counter()
                for change in (json.loads(value) for _, value in records):
                    held[json.dumps(change["after"])] += 1
                    held[json.dumps(change["before"])] -= 1
                del held["null"]
                yield from map(str.encode, held.elements())

    def runs(self, engine: str, query: Query, expected: tuple[int, int]) -> list[Cost]:
        while engine == "flink" and self.warm_up:
            first = self.query(self.warm_up.pop(0))
            self.bench.kafka.delete(self.from_kafka(engine, first)[1])
        costs, file = [], self.folder / "found.jsonl"
        for _ in range(self.bench.options.repeats):
            cost, topic = self.from_kafka(engine, query)
            with file.open("wb") as lines:
                rows = self.final_rows(engine, query, topic)
                lines.writelines(row + b"\n" for row in rows)
            self.bench.kafka.delete(topic)
            if (found := self.bench.duckdb.digest(file, query.results)) != expected:
                raise Failure(
                    f"its {found[0]:,} rows are not DuckDB's {expected[0]:,}, "
                    f"after {rounded(cost.cpu_seconds)} CPU s"
                )
            costs.append(cost)
        return costs


def compare(suite: Suite, name: str) -> tuple[list[str], dict[str, float]]:
    """The cells of the query's row, and Weir's lead on each peer that gave the right rows."""
    bench, query = suite.bench, suite.query(name)
    files = suite.on_files(query)
    costs = {"weir": suite.runs("weir", query, files.digest)}
    for peer in bench.options.peers:
        if query.runs_on(peer):
            with bench.report.attempt(f"Nexmark {name}: {peer}"):
                costs[peer] = suite.runs(peer, query, files.digest)
    leads = {
        peer: median_cpu(runs) / median_cpu(costs["weir"])
        for peer, runs in costs.items()
        if peer != "weir"
    } | {"duckdb": files.lead}
    costs |= {"weir on files": files.weir, "duckdb": files.duckdb}
    for engine, runs in costs.items():
        bench.report.keep(f"nexmark/{name}/{engine}", suite.events, runs)

    def lead(peer: str) -> str:
        return f"{rounded(leads[peer])}×" if peer in leads else ""

    ours = [speeds(suite.events, costs[side]) for side in ("weir", "weir on files")]
    rows = f"{files.digest[0]:,}"
    return [
        f"{suite.events:,}",
        rows,
        ours[0],
        lead("flink"),
        lead("arroyo"),
        ours[1],
        lead("duckdb"),
    ], leads


def cases(bench: Bench, peers: Peers) -> Iterator[tuple[Suite, str]]:
    """Each query with its input. A suite's files replace those of the one before."""
    for has_bids in EVENTS:
        names = [
            name
            for name in bench.options.queries
            if ("bid" in Query(name, {}).tables) == has_bids
        ]
        if names:
            suite = Suite(bench, peers, has_bids)
            yield from ((suite, name) for name in names)


def measure(bench: Bench) -> None:
    report, over_flink = bench.report, []
    table = report.table(
        "Nexmark: Weir's events per CPU second, and its lead",
        *["query", "events", "rows", "from Kafka", "Flink", "Arroyo"],
        *["on files", "DuckDB"],
    )
    with closing(Peers(bench)) as peers, warming(WARM_BYTES):
        for suite, name in cases(bench, peers):
            target = f"Nexmark {name}: at least {PEER_TARGET}× the fastest peer"
            with report.attempt(target):
                cells, leads = compare(suite, name)
                table.add(name, *cells)
                least, peer = min((lead, peer) for peer, lead in leads.items())
                report.target(target, f"{rounded(least)}× {peer}", least >= PEER_TARGET)
                over_flink += [leads["flink"]] if "flink" in leads else []
    if over_flink:
        mean = statistics.geometric_mean(over_flink)
        target = f"Nexmark: at least {FLINK_TARGET}× Flink in the geometric mean"
        measured = f"{rounded(mean)}× over {len(over_flink)} queries"
        report.target(target, measured, mean >= FLINK_TARGET)
