"""Turns HTTP requests into calls of the engine."""

from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from .body import form_fields, read_body
from .engine import Engine, EngineError

# A server's statuses for the common error codes: 400 for what does not parse,
# 404 for what does not exist, 500 for the rest.
STATUS = {
    **dict.fromkeys((6, 26, 27, 38, 41, 53, 62, 72, 117), 400),
    **dict.fromkeys((46, 47, 50, 56, 60, 73, 81, 115), 404),
}


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, port: int, engine: Engine) -> None:
        super().__init__(("127.0.0.1", port), Handler)
        self.engine = engine


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Server

    def handle(self) -> None:
        # Fault tests kill clients in mid-request.
        with suppress(ConnectionError):
            super().handle()

    def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
        """Only errors are worth a line in the log."""

    def do_GET(self) -> None:
        if self.path in ("/", "/ping"):
            self.reply(200, b"Ok.\n")
        else:
            self.do_POST()

    def do_POST(self) -> None:
        try:
            self.reply(200, self.server.engine.run(*self.read_request()))
        except EngineError as error:
            self.log_error("%s", error)
            self.reply(STATUS.get(error.code, 500), f"{error}\n".encode(), error.code)
        except ValueError as error:
            self.log_error("%s", error)
            self.close_connection = True
            self.reply(400, f"{error}\n".encode())

    def read_request(self) -> tuple[bytes, dict[str, str]]:
        """Reads all of the request first, so that one cut short has no effect."""
        body = read_body(self.rfile, self.headers)
        options = dict(parse_qsl(urlsplit(self.path).query, keep_blank_values=True))
        if self.headers.get_content_type() == "multipart/form-data":
            options |= form_fields(body, self.headers["Content-Type"])
            body = b""
        switches = (options.get("compress"), options.get("decompress"))
        if "1" in switches or "Content-Encoding" in self.headers:
            raise ValueError("this front does not support compression")
        if self.command == "GET":
            options.setdefault("readonly", "2")
        query = options.get("query", "").encode()
        return (query + b"\n" + body if query else body), options

    def reply(self, status: int, body: bytes, error_code: int | None = None) -> None:
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        if error_code is not None:
            self.send_header("X-ClickHouse-Exception-Code", str(error_code))
        if self.close_connection:
            self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(body)
