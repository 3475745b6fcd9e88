"""What a record costs in each format of a topic, in each sink, and with state on disk."""

from dataclasses import dataclass

from ..bench import Bench
from ..kafka import PARTITIONS
from ..process import Cost
from ..registry import registry
from ..report import median_cpu, peak, rounded, speeds
from ..services import SETTINGS

SMALL, LARGE = 10_000, 2_000_000
COLUMNS = "ts TIMESTAMP, id BIGINT, account TEXT, item TEXT, amount BIGINT"
PROTO = """syntax = "proto3";
message Order { int64 ts = 1; int64 id = 2; string account = 3; string item = 4; int64 amount = 5; }
"""
COPY = "SELECT * FROM orders"
# Reads every column, and gives no row.
NOTHING = (
    f"{COPY} WHERE ts IS NULL AND id < 0 AND account = '' AND item = '' AND amount < 0"
)
FIRSTS = (
    "SELECT ts, amount FROM (SELECT *, row_number() OVER (PARTITION BY id ORDER BY ts) AS place FROM orders) "
    "WHERE place = 1 AND amount = 1"
)
KAFKA = "connector = 'kafka', topic = '{topic}'"
FORMATS = {
    "JSON": "format = 'json'",
    "Avro": "format = 'avro', 'avro.confluent_schema_registry' = 'true', 'schema_registry.endpoint' = '{registry}'",
    "Protobuf": "format = 'protobuf', 'protobuf.schema_file' = 'order.proto'",
}


@dataclass(frozen=True)
class Case:
    name: str
    reads: str = "JSON"
    query: str = COPY
    sink: str = KAFKA
    options: tuple[str, ...] = ()
    # The format in which later cases read what this one wrote.
    provides: str | None = None


CASES = [
    Case("reading JSON", query=NOTHING),
    Case("JSON to JSON"),
    *(
        case
        for name in ("Avro", "Protobuf")
        for case in (
            Case(f"JSON to {name}", sink=f"{KAFKA}, {FORMATS[name]}", provides=name),
            Case(f"reading {name}", name, NOTHING),
        )
    ),
    Case(
        "JSON to Redis",
        sink="connector = 'redis', 'target.key' = '{topic}:{{account}}'",
    ),
    Case("JSON to ClickHouse", sink="connector = 'clickhouse', table = '{topic}'"),
    Case("deduplication, state in memory", query=FIRSTS),
    Case("deduplication, state on disk", query=FIRSTS, options=("--memory-limit=16M",)),
]


def measure_size(bench: Bench, events: int, url: str) -> list[list[Cost]]:
    weir = bench.weir
    bench.duckdb.generate("orders", events=events)
    topics = {"JSON": weir.unique("orders")}
    bench.kafka.create(topics["JSON"])
    with (bench.duckdb.folder / "even.jsonl").open("rb") as lines:
        placed = ((n % PARTITIONS, line.rstrip()) for n, line in enumerate(lines))
        bench.kafka.send(topics["JSON"], placed)

    def run(case: Case) -> Cost:
        names = {"topic": weir.unique("copies"), "registry": url}
        source = f"{KAFKA}, {FORMATS[case.reads]}".format(
            topic=topics[case.reads], registry=url
        )
        text = (
            f"CREATE TABLE orders ({COLUMNS}, WATERMARK FOR ts AS ts - INTERVAL '1 hour') WITH ({source});\n"
            f"CREATE TABLE copies WITH ({case.sink.format(**names)});\n"
            f"INSERT INTO copies {case.query};\n"
        )
        if case.provides:
            topics[case.provides] = names["topic"]
        file = weir.prepare("orders", text)
        return weir.run(file, events, *bench.catching_up, *case.options)

    repeats = bench.options.repeats if events > SMALL else 1
    return [[run(case) for _ in range(repeats)] for case in CASES]


def measure(bench: Bench) -> None:
    for service in SETTINGS:
        bench.services.address(service)
    (bench.weir.project / "order.proto").write_text(PROTO)
    events = round(LARGE * bench.options.scale)
    with registry() as url:
        small, large = (measure_size(bench, size, url) for size in (SMALL, events))
    table = bench.report.table(
        "Orders from Kafka",
        *["work", f"CPU ms for {SMALL:,}", f"per CPU second, of {events:,}", "peak"],
    )
    for case, few, many in zip(CASES, small, large):
        bench.report.keep(f"connectors/{case.name}", events, many)
        short = rounded(1000 * median_cpu(few))
        table.add(case.name, short, speeds(events, many), peak(many))
