"""A set of services of the benchmark's own, each started when it is first asked for."""

import shlex
import subprocess
from pathlib import Path

from . import REPOSITORY, Failure
from .process import ENVIRONMENT

SETTINGS = {
    "kafka": "kafka_brokers",
    "redis": "redis_url",
    "clickhouse": "clickhouse_url",
}


class Services:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        # By the name of Weir's setting.
        self.addresses: dict[str, str] = {}

    def address(self, service: str) -> str:
        setting = SETTINGS[service]
        if setting not in self.addresses:
            words = shlex.split(self.script("up", service))
            exports = dict(word.split("=", 1) for word in words if "=" in word)
            self.addresses[setting] = exports[f"WEIR_{setting.upper()}"]
        return self.addresses[setting]

    def close(self) -> None:
        self.script("down")

    def script(self, *arguments: str) -> str:
        done = subprocess.run(
            [REPOSITORY / "scripts/services", *arguments],
            env={**ENVIRONMENT, "WEIR_SERVICES_DIR": str(self.folder)},
            stdout=subprocess.PIPE,
            text=True,
            check=False,
        )
        if done.returncode != 0:
            raise Failure(f"scripts/services {' '.join(arguments)} failed")
        return done.stdout
