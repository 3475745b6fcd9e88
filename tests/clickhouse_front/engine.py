"""Runs requests on the embedded engine."""

import re
import threading

from chdb.session import Session  # type: ignore[import-not-found]

from .statement import split_insert

# URL parameters that steer the HTTP interface. All others are settings.
NOT_SETTINGS = {
    "buffer_size",
    "compress",
    "database",
    "decompress",
    "default_format",
    "password",
    "query",
    "query_id",
    "quota_key",
    "user",
    "wait_end_of_query",
}


class EngineError(Exception):
    """An error in the engine's own words."""

    def __init__(self, text: str) -> None:
        # The Python binding puts words of its own before some errors.
        found = re.search(r"Code: (\d+)\..*", text, re.DOTALL)
        super().__init__(found[0] if found else text)
        self.code = int(found[1]) if found else 1002  # UNKNOWN_EXCEPTION


def quote(text: str, mark: str) -> str:
    return mark + text.replace("\\", "\\\\").replace(mark, "\\" + mark) + mark


def preamble(options: dict[str, str]) -> list[str]:
    """The statements that apply a request's database, settings and `param_` values."""
    # Unlike a server, the embedded engine would take `1 + 1` for a SELECT.
    settings = {"implicit_select": "0"} | options
    assignments = [
        quote(name, "`") + " = " + quote(value, "'")
        for name, value in settings.items()
        if name not in NOT_SETTINGS
    ]
    use = "USE " + quote(options.get("database") or "default", "`")
    return [use, "SET " + ", ".join(assignments)]


class Engine:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._lock = threading.Lock()
        # The engine shuts down with its last session, so one stays open.
        self._anchor = Session(folder)

    def close(self) -> None:
        # Never released: no request may open a session after this.
        self._lock.acquire()
        self._anchor.close()

    def run(self, text: bytes, options: dict[str, str]) -> bytes:
        """Runs a statement, with any data after it, in a session of its own."""
        try:
            with self._lock, Session(self._folder) as session:
                for statement in preamble(options):
                    session.query(statement)
                if insert := split_insert(text):
                    with session.send_insert(insert.head, insert.format) as stream:
                        stream.append(insert.data)
                        stream.finish()
                    return b""
                output = options.get("default_format", "TabSeparated")
                return bytes(session.query(text.decode(), output).bytes())
        except Exception as error:
            raise EngineError(str(error)) from error
