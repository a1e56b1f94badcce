"""The first event of a run."""

import functools
import hashlib
import platform
import secrets
from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

import msgspec
from msgspec.structs import replace

from limen.controller.errors import SpecError
from limen.controller.events import FORMAT, Started
from limen.controller.search import Track
from limen.controller.spec import Spec, track_specs

_WHOLE_NUMBERS = msgspec.json.Decoder(float_hook=lambda text: int(text[:-2]) if text.endswith(".0") else float(text))


def digest(given: Mapping[str, Any]) -> str:
    """The order of keys plays no part, and 20.0 counts as 20."""
    plain = _WHOLE_NUMBERS.decode(msgspec.json.encode(given))
    return hashlib.sha256(msgspec.json.encode(plain, order="sorted")).hexdigest()


@functools.cache
def _versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in ("limen", "numpy", "scipy")}


def header(run: str, spec: Spec, spec_digest: str) -> Started:
    """Fills in every default, so that a later release with other defaults still resumes and verifies the run."""
    tracks = {name: _track(name, own) for name, own in track_specs(spec).items()}
    if spec.tracks:
        tables = []
        for table in spec.tracks:
            own = tracks[table.name].spec
            start = {"guess": own.stimulus.guess, "spread": own.stimulus.spread}
            tables.append(replace(table, stimulus=table.stimulus | start, rule=own.rule))
        spec = replace(spec, tracks=tables)
    else:
        spec = tracks[""].spec
    if spec.schedule.seed is None:
        spec = replace(spec, schedule=replace(spec.schedule, seed=secrets.randbits(48)))
    return Started(
        FORMAT,
        run,
        msgspec.json.decode(msgspec.json.encode(spec)),
        spec_digest,
        {name: track.rule.version for name, track in tracks.items()},
        {name: track.rule.guarantee() for name, track in tracks.items()},
        _versions(),
    )


def _track(name: str, spec: Spec) -> Track:
    try:
        return Track(spec)
    except SpecError as error:
        raise SpecError(f"Track '{name}': {error}" if name else str(error)) from None
