"""Canonical names of addresses, so that two spellings of one port are seen to be the same."""

import contextlib
import ipaddress
import os
import re
from urllib.parse import urlsplit


def path_claims(path: str) -> frozenset[str]:
    """A link is claimed with its target, since it dangles while the instrument is unplugged."""
    if windows := re.fullmatch(r"(?:\\\\[.?]\\)?COM0*([0-9]+):?", path, re.IGNORECASE):
        return frozenset({f"COM{windows[1]}"})
    folder, name = os.path.split(path)
    spellings = {os.path.realpath(path), f"{os.path.realpath(folder).rstrip(os.sep)}{os.sep}{name}"}
    return frozenset(spelling.replace("/dev/tty.", "/dev/cu.") for spelling in spellings)  # macOS has both


def host_claim(host: str, port: object) -> str:
    """Names are not looked up, which could take seconds."""
    host = host.lower().strip("[]").rstrip(".")
    with contextlib.suppress(ValueError):
        address = ipaddress.ip_address(host)
        host = "localhost" if str(address) in ("127.0.0.1", "::1", "0.0.0.0") else str(address)
    return f"tcp://{host}:{str(port).lstrip('0')}"


def url_claims(url: str) -> frozenset[str]:
    scheme, _, rest = url.partition("://")
    if scheme.lower() == "loop":
        return frozenset()  # each is its own
    if scheme.lower() in ("ipc", "cp2110"):
        return path_claims(rest)
    try:
        parts = urlsplit(url)
        return frozenset({host_claim(parts.hostname or "", parts.port)})
    except ValueError:
        return frozenset({url})
