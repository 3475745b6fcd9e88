"""Reads request bodies. One that is cut short or malformed raises ValueError."""

from email.message import Message
from email.parser import BytesParser
from io import BufferedIOBase


def read_exactly(stream: BufferedIOBase, size: int) -> bytes:
    if size < 0 or len(data := stream.read(size)) != size:
        raise ValueError("the request body was cut short")
    return data


def read_line(stream: BufferedIOBase) -> bytes:
    line = stream.readline(4096)
    if not line.endswith(b"\r\n"):
        raise ValueError("the request body was cut short")
    return line[:-2]


def read_body(stream: BufferedIOBase, headers: Message) -> bytes:
    if headers.get("Transfer-Encoding", "").lower() != "chunked":
        return read_exactly(stream, int(headers.get("Content-Length", "0")))
    chunks = []
    while size := int(read_line(stream).partition(b";")[0], 16):
        chunks.append(read_exactly(stream, size))
        if read_line(stream):
            raise ValueError("a chunk is longer than it says")
    while read_line(stream):  # trailers
        pass
    return b"".join(chunks)


def form_fields(body: bytes, content_type: str) -> dict[str, str]:
    """The fields of a multipart form, in which clients send a query with parameters."""
    form = BytesParser().parsebytes(f"Content-Type: {content_type}\n\n".encode() + body)
    if form.defects:
        raise ValueError("the multipart form is malformed")
    fields = {}
    for part in form.walk():
        name = part.get_param("name", header="Content-Disposition")
        value = part.get_payload(decode=True)
        if isinstance(name, str) and isinstance(value, bytes):
            fields[name] = value.decode()
    return fields
