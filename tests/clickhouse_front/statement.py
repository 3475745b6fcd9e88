"""Finds where the data of an `INSERT ... FORMAT name` starts."""

import re
from typing import NamedTuple

TOKEN = re.compile(
    rb"""(?P<comment> --[^\n]* | /\*.*?\*/ )
    | '(?:\\.|[^'\\])*' | "(?:\\.|[^"\\])*" | `(?:\\.|[^`\\])*`
    | [\w.]+ | \S""",
    re.VERBOSE | re.DOTALL,
)
# As in the server, the data starts after blanks and at most one line break.
FORMAT_NAME = re.compile(rb"\s+(\w+)[ \t\f]*\r?\n?")


class Insert(NamedTuple):
    head: str
    format: str
    data: bytes


def split_insert(text: bytes) -> Insert | None:
    """Returns None for any other statement, which the engine takes whole."""
    tokens = (token for token in TOKEN.finditer(text) if not token["comment"])
    first = next(tokens, None)
    if first is None or first[0].upper() != b"INSERT":
        return None
    depth = 0
    for token in tokens:
        word = token[0].upper()
        depth += (word == b"(") - (word == b")")
        if depth:
            continue
        if word in (b"VALUES", b"SELECT"):
            return None
        if word == b"FORMAT" and (name := FORMAT_NAME.match(text, token.end())):
            head = text[: token.start()].decode()
            return Insert(head, name[1].decode(), text[name.end() :])
    return None
