"""`weir query` and a backtest beside DuckDB, on one thread."""

import shutil

from .. import duckdb, sql
from ..bench import Bench
from ..contest import Contest, contest, query_contest
from ..inputs import write_file
from ..process import Cost
from ..report import Table, cpu_spread, rounded
from ..workloads import INDEX_PRICES, RISK_CHECKS

TRADES, CLAIMS = 1_500_000, 600_000
SMALL_ORDERS, LARGE_ORDERS = 10_000, 3_000_000
BY_SYMBOL = (
    "SELECT symbol, count(*) AS trades, max(price) AS high FROM input GROUP BY symbol"
)
BY_ACCOUNT = "SELECT account, count(*) AS orders, sum(amount) AS total FROM input GROUP BY account"
ORDER_FILES = [
    "even.jsonl",
    "skewed.jsonl",
    "wide.jsonl",
    "even.jsonl.gz",
    "even.csv",
    "even.parquet",
]


def add(bench: Bench, table: Table, work: str, events: int, result: Contest) -> None:
    bench.report.keep(f"files/{work}/{events}/weir", events, result.weir)
    bench.report.keep(f"files/{work}/{events}/duckdb", events, result.duckdb)
    times = map(cpu_spread, (result.weir, result.duckdb))
    table.add(work, f"{events:,}", *times, f"{rounded(result.lead)}×")


def group_trades(bench: Bench, events: int) -> Contest:
    file = write_file(bench.weir, INDEX_PRICES.traffic.of(events))
    reader = duckdb.read_json(file, {"symbol": "TEXT", "price": "DOUBLE"})
    return query_contest(bench, BY_SYMBOL, file, reader)


def check_risks(bench: Bench, events: int) -> Contest:
    weir, output = bench.weir, bench.duckdb.folder / "results"
    file = write_file(weir, RISK_CHECKS.traffic.of(events))

    def ours() -> Cost:
        shutil.rmtree(output, ignore_errors=True)
        options = [f"--input=rewards={file}", f"--output={output}", "--threads=1"]
        return weir.run(weir.pipeline(RISK_CHECKS.name), events, *options)

    rules = sql.filled(duckdb.script(RISK_CHECKS.name), weir.settings())
    theirs = f"SET VARIABLE rewards = '{file}';\n{rules}"
    return contest(bench, theirs, "answer", ours, output / "risk_alerts.jsonl")


def group_orders(bench: Bench, name: str) -> Contest:
    file = bench.duckdb.folder / name
    reader = duckdb.read_json(file, {"account": "TEXT", "amount": "BIGINT"})
    if ".json" not in name:
        reader = f"'{file}'"
    return query_contest(bench, BY_ACCOUNT, file, reader)


def measure(bench: Bench) -> None:
    report, scale = bench.report, bench.options.scale
    table = report.table(
        "On files, with one thread",
        *["work", "records", "Weir, CPU s", "DuckDB, CPU s", "Weir's lead"],
    )
    for work, run, size, wanted in [
        ("weir query: trades by symbol", group_trades, TRADES, 2),
        ("the risk backtest", check_risks, CLAIMS, 1),
    ]:
        target, events = f"{work}: at least {wanted}× DuckDB", round(size * scale)
        with report.attempt(target):
            result = run(bench, events)
            add(bench, table, work, events, result)
            report.target(target, f"{rounded(result.lead)}×", result.lead >= wanted)
    for events in (SMALL_ORDERS, round(LARGE_ORDERS * scale)):
        bench.duckdb.generate("orders", events=events)
        for name in ORDER_FILES:
            work = f"weir query: orders in {name}"
            with report.attempt(work):
                records = events // 10 if name.startswith("wide") else events
                add(bench, table, work, records, group_orders(bench, name))
