"""One line of a journal: `{"type":…,"seq":…,"time":…,"data":{…},"hash":"…"}`.

The hash is SHA-256, in hex, of the hash before it (in hex; nothing on line 1) followed by
this line's stored bytes up to `,"hash":`.
"""

import functools
import operator
from datetime import datetime
from hashlib import sha256
from typing import Annotated, Any

import msgspec

from limen.controller.events import EVENT_TYPES, Event

MAX_LINE_BYTES = 32 * 2**20
ENDING = b',"hash":"%s"}\n'
ENDING_BYTES = len(ENDING % bytes(64))


class Record(msgspec.Struct, frozen=True, tag_field="type", forbid_unknown_fields=True, omit_defaults=True, gc=False):
    seq: int  # the line's number
    time: Annotated[datetime, msgspec.Meta(tz=True)]
    data: Event
    hash: str = ""


_RECORD_TYPES: dict[type[Event], Any] = {
    kind: msgspec.defstruct(kind.__name__, [("data", kind)], bases=(Record,), tag=name)
    for name, kind in EVENT_TYPES.items()
}
_DECODER: msgspec.json.Decoder[Record] = msgspec.json.Decoder(functools.reduce(operator.or_, _RECORD_TYPES.values()))
_ENCODER = msgspec.json.Encoder()

decode = _DECODER.decode
UNDECODABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)


def link(head: bytes, body: bytes) -> bytes:
    return sha256(head + body).hexdigest().encode()


def encode(head: bytes, seq: int, time: datetime, event: Event) -> tuple[bytes, bytes]:
    """The line that follows `head`, and its hash."""
    body = _ENCODER.encode(_RECORD_TYPES[type(event)](seq, time, event))[:-1]
    head = link(head, body)
    return body + ENDING % head, head
