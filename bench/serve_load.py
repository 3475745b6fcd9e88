"""The measurements behind bench/serve."""

import argparse
import csv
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
from contextlib import contextmanager
from pathlib import Path

BENCH = Path(__file__).resolve().parent
CHECK_SCRIPT = BENCH.parent / "crates/serve/src/api/check.lua"
CONNECTIONS = 50
ROUNDS = 3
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


def script_alone(redis_port: int, requests: int) -> tuple[float, float]:
    """Calls a second and the p99 in ms, with keys and arguments like the server's."""
    redis = ("redis-cli", "-p", redis_port)
    output_of(*redis, "FLUSHALL")
    digest = output_of(*redis, "SCRIPT", "LOAD", CHECK_SCRIPT.read_text()).strip()
    state = "claims:v1:12:{restrict:user:__rand_int__}"
    keys = [f"{state}:answer:4:spin:__rand_int__", f"{state}:tag:spin"]
    keys += [f"{state}:earned"]
    keys += [f"restrict:{kind}:__rand_int__" for kind in ("user", "ip", "device")]
    arguments: list[object] = [10, 60_000, 1, 86_400_000, 1_440_000, 604_800_000]
    for kind in ("user", "ip", "device"):
        arguments += [f"{kind}_restricted", ""]
    report = output_of(
        *("redis-benchmark", "-p", redis_port, "-c", CONNECTIONS, "-n", requests),
        *("-r", 2_000_000_000, "--csv", "EVALSHA", digest, len(keys)),
        *keys,
        *arguments,
    )
    expect_allowed(redis_port, requests)
    row = next(csv.DictReader(report.splitlines()))
    return float(row["rps"]), float(row["p99_latency_ms"])


def through_weir(port: int, redis_port: int, seconds: int) -> tuple[float, float]:
    output_of("redis-cli", "-p", redis_port, "FLUSHALL")
    report = output_of(
        *("wrk", "-t", 1, "-c", CONNECTIONS, "-d", seconds),
        *("-s", BENCH / "serve_claims.lua", f"http://127.0.0.1:{port}"),
    )
    requests, took_us, p99_us, failed = map(int, report.splitlines()[-1].split())
    if failed:
        sys.exit(f"error: {failed} of {requests} checks failed")
    expect_allowed(redis_port, requests)
    return requests / took_us * 1e6, p99_us / 1000


def expect_allowed(redis_port: int, claims: int) -> None:
    """An allowed claim leaves three keys. Random names may collide now and then."""
    keys = int(output_of("redis-cli", "-p", redis_port, "DBSIZE"))
    if keys < 2.99 * claims:
        sys.exit(f"error: {claims} claims left {keys} keys, so not all were allowed")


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


def measure(port: int, redis_port: int, clients: int, seconds: int) -> None:
    alone, served = [], []
    for _ in range(ROUNDS):
        served.append(through_weir(port, redis_port, seconds))
        alone.append(script_alone(redis_port, int(served[-1][0] * seconds)))
    print(f"Risk check, {CONNECTIONS} connections, medians of {ROUNDS} rounds")
    rates = []
    for label, rounds in (("redis-benchmark", alone), ("weir serve", served)):
        rate, p99_ms = (statistics.median(column) for column in zip(*rounds))
        rates.append(rate)
        print(f"  {label:16} {rate:8,.0f} a second, p99 {p99_ms:.2f} ms")
    print(f"  weir serve reaches {rates[1] / rates[0]:.0%} of the script's own rate")

    output_of("redis-cli", "-p", redis_port, "FLUSHALL")
    delays, writes = push_delays(port, redis_port, clients, seconds * ROUNDS)
    print(f"WebSocket, {clients:,} clients, from a write in Redis to a client")
    print(f"  {len(delays):,} of {clients * writes:,} updates arrived unmerged")
    p50, p99 = (delays[int(len(delays) * share)] for share in (0.5, 0.99))
    print(f"  p50 {p50:.0f} ms, p99 {p99:.0f} ms, longest {delays[-1]:.0f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/serve")
    parser.add_argument("weir", type=Path, help="the binary to measure")
    parser.add_argument("--seconds", type=int, default=10, help="per round")
    parser.add_argument("--clients", type=int, default=5000, help="WebSocket clients")
    given = parser.parse_args()
    if not given.weir.is_file() or min(given.seconds, given.clients) < 1:
        parser.error("give the path of a weir binary, and numbers above zero")
    redis = ["redis-server", "--bind", "127.0.0.1", "--port", "{PORT}", "--save", ""]
    with tempfile.TemporaryDirectory() as folder, serving(redis, folder) as redis_port:
        weir = [str(given.weir.resolve()), "serve", "--listen", "127.0.0.1:{PORT}"]
        weir += ["--set", f"redis_url=redis://127.0.0.1:{redis_port}"]
        weir += ["--set", f"serve_max_websockets={given.clients}"]
        with serving(weir, folder) as port:
            measure(port, redis_port, given.clients, given.seconds)


if __name__ == "__main__":
    main()
