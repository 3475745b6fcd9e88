"""DuckDB's command: a peer on files, the writer of some inputs, and the judge of large results."""

import json
import os
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from . import BENCH, Failure
from .memory import warm_memory
from .process import Cost, running

# The type of each column, in order.
Columns = Mapping[str, str]
# Rows need no order, and DuckDB is faster when it knows.
TIMED = "SET threads = 1; SET preserve_insertion_order = false;"


def script(name: str) -> str:
    return (BENCH / "duckdb" / f"{name}.sql").read_text()


def read_json(file: str | Path, columns: Columns) -> str:
    return (
        f"read_json('{file}', format = 'newline_delimited', columns = {dict(columns)})"
    )


class DuckDB:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        folder.mkdir(exist_ok=True)
        # DUCKDB_BIN is a launcher in Python, whose start is no cost of DuckDB's.
        packages = Path(os.environ["DUCKDB_BIN"]).parents[1]
        self.binary = next(packages.glob("lib/*/site-packages/duckdb_cli/duckdb"))

    def version(self) -> str:
        return str(self.rows("SELECT version() AS version")[0]["version"])

    def rows(self, sql: str) -> list[dict[str, Any]]:
        done = subprocess.run(
            [self.binary, "-bail", "-json"],
            input=sql,
            cwd=self.folder,
            capture_output=True,
            text=True,
            check=False,
        )
        if done.returncode != 0:
            raise Failure(f"DuckDB: {done.stderr}")
        return list(json.loads(done.stdout or "[]"))

    def generate(self, name: str, **variables: int) -> None:
        settings = (f"SET VARIABLE {key} = {to};\n" for key, to in variables.items())
        self.rows("".join(settings) + script(name))

    def columns(self, sql: str, view: str) -> Columns:
        described = self.rows(f"{sql}\nDESCRIBE {view}")
        return {column["column_name"]: column["column_type"] for column in described}

    def measure(self, sql: str, view: str, output: Path) -> Cost:
        """On one thread, from its start until the view's rows are written as JSON Lines."""
        copy = f"COPY {view} TO '{output}' (FORMAT json)"
        command: list[str | Path] = [self.binary, "-bail", "-c", TIMED + sql + copy]
        warm_memory()
        with running(command, self.folder / "duckdb.log") as process:
            return process.finish()

    def digest(self, file: Path, columns: Columns) -> tuple[int, int]:
        """The number of rows in JSON Lines, and a hash of their values that ignores order and spelling."""
        values = ", ".join(f'"{name}"::{kind}' for name, kind in columns.items())
        texts = read_json(file, dict.fromkeys(columns, "TEXT"))
        query = f"SELECT count(*) AS n, coalesce(sum(hash({values})), 0)::TEXT AS sum FROM {texts}"
        [found] = self.rows(query)
        return found["n"], int(found["sum"])
