"""The benchmark behind `bench/run`."""

import os
import sys
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
BENCH = REPOSITORY / "bench"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "weir"


class Failure(Exception):
    """One measurement could not be taken. The others go on."""


def say(progress: str) -> None:
    print(progress, file=sys.stderr, flush=True)
