"""The measurements behind bench/serve."""

import argparse
import http.client
import json
import os
import random
import re
import select
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

BENCH = Path(__file__).resolve().parent
CONNECTIONS = 50
ROUNDS = 5
HEAVY_CLAIMS = 60_000
DAILY_CAP = 10**12
PRICE = re.compile(rb'"price":(\d+)[,}]')


def output_of(*command: object) -> str:
    words = [str(word) for word in command]
    return subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True).stdout


@contextmanager
def serving(command: list[str], folder: str) -> Iterator[int]:
    """Runs a server, with a free port in place of {PORT}, and gives that port."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port: int = free.getsockname()[1]
    process = subprocess.Popen(
        [word.replace("{PORT}", str(port)) for word in command],
        cwd=folder,
        env={k: v for k, v in os.environ.items() if not k.startswith("WEIR_")},
        stdout=subprocess.DEVNULL,
    )
    try:
        while process.poll() is None:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.05)
        else:
            sys.exit(f"error: {command[0]} did not start")
        yield port
    finally:
        process.kill()
        process.wait()


@dataclass
class Server:
    port: int
    redis_port: int

    def metrics(self) -> str:
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=30)
        connection.request("GET", "/metrics")
        return connection.getresponse().read().decode()

    def empty(self) -> None:
        output_of("redis-cli", "-p", self.redis_port, "FLUSHALL")
        # The first claim finds the loss, and waits until Redis is restored.
        self.claim("first", range(1))

    def claim(self, user: str, ops: range) -> None:
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=30)
        for op in ops:
            claim = {"tag": f"past-{op}", "op_id": op, "user_id": user, "amount": 10}
            connection.request("POST", "/v1/risk/check", json.dumps(claim).encode())
            if not json.load(connection.getresponse())["allow"]:
                sys.exit(f"error: claim {op} of {user} was not allowed")

    def keys(self) -> int:
        return int(output_of("redis-cli", "-p", self.redis_port, "DBSIZE"))

    def redis_seconds(self) -> float:
        report = output_of("redis-cli", "-p", self.redis_port, "INFO", "cpu")
        return sum(map(float, re.findall(r"used_cpu_(?:sys|user):(\S+)", report)))


@dataclass
class Workload:
    label: str
    server: Server
    # Empty for a new user in each request.
    user: str = ""
    amount: int = 10

    def run(self, seconds: int) -> tuple[float, float, float]:
        """Checks a second, the p99 in ms, and Redis's CPU time for each in µs."""
        if self.user:
            shares = [range(first, HEAVY_CLAIMS, 4) for first in range(4)]
            with ThreadPoolExecutor(len(shares)) as pool:
                list(pool.map(lambda ops: self.server.claim(self.user, ops), shares))
        keys, redis_seconds = self.server.keys(), self.server.redis_seconds()
        report = output_of(
            *("wrk", "-t", 1, "-c", CONNECTIONS, "-d", seconds),
            *("-s", BENCH / "serve_claims.lua", f"http://127.0.0.1:{self.server.port}"),
            *("--", self.amount, self.user),
        )
        requests, took_us, p99_us, failed = map(int, report.splitlines()[-1].split())
        redis_seconds = self.server.redis_seconds() - redis_seconds
        if failed:
            sys.exit(f"error: {failed} of {requests} checks failed")
        # A claim leaves its answer and, if allowed, keys for a new tag and a new user.
        expected = 1 if self.amount == DAILY_CAP else 2 if self.user else 3
        if abs((self.server.keys() - keys) / requests - expected) > 0.01:
            sys.exit(f"error: {self.label}: some claims had another outcome")
        # Or its keys would expire, and its decisions be stored, during the next round.
        self.server.empty()
        return requests / took_us * 1e6, p99_us / 1000, redis_seconds / requests * 1e6


def subscriber(port: int) -> socket.socket:
    client = socket.create_connection(("127.0.0.1", port), timeout=30)
    client.sendall(
        b"GET /v1/push HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\n"
        b"Upgrade: websocket\r\nSec-WebSocket-Version: 13\r\n"
        b"Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n"
    )
    if not (answer := client.recv(4096)).startswith(b"HTTP/1.1 101"):
        sys.exit(f"error: a WebSocket was refused: {answer!r}")
    request = b'{"type":"subscribe","channel":"prices","symbol":"BENCH"}'
    # A text frame whose mask is all zeros.
    client.sendall(bytes([0x81, 0x80 + len(request), 0, 0, 0, 0]) + request)
    if b"snapshot" not in (answer := client.recv(4096)):
        sys.exit(f"error: expected a snapshot: {answer!r}")
    client.settimeout(None)
    return client


def write_prices(redis_port: int, seconds: int, written: list[int]) -> None:
    """Each price is the time of its writing, at a random point of the merge period."""
    end = time.monotonic() + seconds
    with socket.create_connection(("127.0.0.1", redis_port)) as redis:
        while time.monotonic() < end:
            time.sleep(random.uniform(0.3, 0.5))
            written.append(time.monotonic_ns())
            row = json.dumps({"symbol": "BENCH", "price": written[-1]})
            redis.sendall(f"SET index:BENCH '{row}'\r\n".encode())
            redis.recv(64)


def push_delays(
    port: int, redis_port: int, clients: int, seconds: int
) -> tuple[list[float], int]:
    """The ms from each write in Redis to each client, and the number of writes."""
    sockets = {(client := subscriber(port)).fileno(): client for _ in range(clients)}
    poller = select.epoll()
    for descriptor in sockets:
        poller.register(descriptor, select.EPOLLIN)
    written: list[int] = []
    writer = threading.Thread(target=write_prices, args=(redis_port, seconds, written))
    writer.start()
    received = []
    while (ready := poller.poll(1, 1024)) or writer.is_alive():
        for descriptor, _ in ready:
            if not (data := sockets[descriptor].recv(4096)):
                sys.exit("error: the server dropped a client")
            received.append((time.monotonic_ns(), data))
            if data.startswith(b"\x89\x00") or data.endswith(b"\x89\x00"):
                sockets[descriptor].sendall(b"\x8a\x80\0\0\0\0")  # answers a ping
    delays = [(at - int(p)) / 1e6 for at, data in received for p in PRICE.findall(data)]
    return sorted(delays), len(written)


def measure_checks(server: Server, release: Server | None, seconds: int) -> None:
    heavy = f"a user with {HEAVY_CLAIMS:,} claims"
    workloads = [
        Workload("new users", server),
        Workload(f"{heavy}, allowed", server, "heavy"),
        # It must wait for all the others to lapse.
        Workload(f"{heavy}, denied", server, "heavy", DAILY_CAP),
    ]
    if release:
        workloads.insert(1, Workload("new users, on the release", release))
    for each in workloads:
        each.server.empty()
    rounds = [[each.run(seconds) for each in workloads] for _ in range(ROUNDS)]
    medians = [[statistics.median(f) for f in zip(*runs)] for runs in zip(*rounds)]
    print(f"Reward check, {CONNECTIONS} connections, medians of {ROUNDS} rounds")
    for workload, (rate, p99_ms, redis_us) in zip(workloads, medians):
        print(
            f"  {workload.label:36} {rate:7,.0f} a second, p99 {p99_ms:5.2f} ms,"
            f" {redis_us:4.1f} µs of Redis, cost {medians[0][0] / rate:.2f}"
        )


def measure_push(server: Server, clients: int, seconds: int) -> None:
    port, redis_port = server.port, server.redis_port
    delays, writes = push_delays(port, redis_port, clients, seconds * ROUNDS)
    print(f"WebSocket, {clients:,} clients, from a write in Redis to a client")
    print(f"  {len(delays):,} of {clients * writes:,} updates arrived unmerged")
    p50, p99 = (delays[int(len(delays) * share)] for share in (0.5, 0.99))
    print(f"  p50 {p50:.0f} ms, p99 {p99:.0f} ms, longest {delays[-1]:.0f} ms")


@contextmanager
def started(weir: Path, settings: dict[str, object]) -> Iterator[Server]:
    """In a new project, on a Redis of its own."""
    redis = ["redis-server", "--bind", "127.0.0.1", "--port", "{PORT}", "--save", ""]
    with tempfile.TemporaryDirectory() as folder, serving(redis, folder) as redis_port:
        settings = {**settings, "redis_url": f"redis://127.0.0.1:{redis_port}"}
        options = [f"--set={name}={value}" for name, value in settings.items()]
        output_of(weir.resolve(), "init", folder)
        if "clickhouse_url" in settings:
            migrate = [str(weir.resolve()), "migrate", "checks/reward.sql", *options]
            subprocess.run(migrate, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        serve = [str(weir.resolve()), "serve", "--listen", "127.0.0.1:{PORT}"]
        with serving(serve + options, folder) as port:
            yield Server(port, redis_port)


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/serve")
    parser.add_argument("weir", type=Path, help="the binary to measure")
    parser.add_argument("--release", type=Path, help="one of release 0.1, to compare")
    parser.add_argument("--seconds", type=int, default=10, help="per round")
    parser.add_argument("--clients", type=int, default=5000, help="WebSocket clients")
    given = parser.parse_args()
    if not given.weir.is_file() or min(given.seconds, given.clients) < 1:
        parser.error("give the path of a weir binary, and numbers above zero")
    settings = {
        "daily_cap": DAILY_CAP,
        "serve_max_websockets": given.clients,
        "clickhouse_url": os.environ["WEIR_CLICKHOUSE_URL"] + "/bench",
    }
    with ExitStack() as stack:
        server = stack.enter_context(started(given.weir, settings))
        release = given.release and stack.enter_context(started(given.release, {}))
        measure_checks(server, release, given.seconds)
        if "weir_check_dropped_decisions_total 0" not in server.metrics():
            sys.exit("error: not all decisions were stored")
        measure_push(server, given.clients, given.seconds)


if __name__ == "__main__":
    main()
