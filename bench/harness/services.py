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
        self.bucket_url: str | None = None

    def address(self, service: str) -> str:
        setting = SETTINGS[service]
        if setting not in self.addresses:
            self.addresses[setting] = self.start(service)[f"WEIR_{setting.upper()}"]
        return self.addresses[setting]

    def bucket(self) -> str:
        """Its URL. Processes that start from now on have its login."""
        if self.bucket_url is None:
            exports = self.start("minio")
            ENVIRONMENT.update(
                AWS_ENDPOINT=exports["WEIR_TEST_S3_ENDPOINT"],
                AWS_ACCESS_KEY_ID=exports["WEIR_TEST_S3_KEY"],
                AWS_SECRET_ACCESS_KEY=exports["WEIR_TEST_S3_SECRET"],
                AWS_ALLOW_HTTP="true",
            )
            self.bucket_url = f"s3://{exports['WEIR_TEST_S3_BUCKET']}"
        return self.bucket_url

    def start(self, service: str) -> dict[str, str]:
        words = shlex.split(self.script("up", service))
        return dict(word.split("=", 1) for word in words if "=" in word)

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
