"""How a track and its answer read in a terminal."""

from collections.abc import Iterable

from limen.controller.status import TrackStatus


def count(track: TrackStatus) -> str:
    return f"{track.trials} of {track.planned}" if track.planned else str(track.trials)


def track_lines(track: TrackStatus) -> Iterable[tuple[str, str, str]]:
    found = track.estimate
    if track.name:
        yield "", "", ""
        yield "track", track.name, "bold"
    yield "trials", count(track), ""
    yield "threshold", f"{found.describe(track.unit)} at p = {track.p:g}", "bold"
    yield ("method", found.method, "dim") if found.status == "ok" else ("", found.message, "")
    for warning in found.warnings:
        yield "warning", warning, "yellow"
    for name, value in found.customary.items():
        yield "compare", f"{name.replace('_', ' ')}: {value:.6g}", "dim"
    if track.catch_trials:
        yield "catch", f"{track.catch_responses:g} responses in {track.catch_trials} trials", ""
