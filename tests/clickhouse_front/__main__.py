"""usage: python -m clickhouse_front PORT DATA_FOLDER"""

import signal
import sys
from contextlib import closing

from .engine import Engine
from .server import Server

if __name__ == "__main__":
    port, folder = sys.argv[1:]
    with closing(Engine(folder)) as engine, Server(int(port), engine) as server:
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())
        server.serve_forever()
