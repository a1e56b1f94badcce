"""What a report says, read from the file."""

import html
import random
import re
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest
from harness import command, command_json

from limen.controller import events
from limen.controller.errors import InputError
from limen.controller.journal.records import encode
from limen.controller.machine import commands
from limen.controller.machine.header import header
from limen.controller.machine.state import RunState
from limen.controller.report import write_report
from limen.controller.rules import catalogue
from limen.controller.spec import parse_spec

SIMULATED = {"device": {"driver": "simulated"}, "stop": {"trials": 30}}
RULES = sorted(path.stem.replace("three_", "3").replace("_", "-") for path in Path(*catalogue.__path__).glob("[a-z]*"))
RULE_TABLES = {
    "poisson": {"target": {"response": "count", "p": 5}},
    "adaptive-glm": {"target": {"response": "count", "p": 5}},
    "concave": {"target": {"response": "count", "p": 5}},
    "iterated-least-squares": {"target": {"response": "continuous"}},
}


def text_of(page):
    return " ".join(html.unescape(re.sub(r"(?s)<style>.*?</style>|<[^>]*>", " ", page)).split())


def titles(page):
    return re.findall(r'role="img" aria-label="([^"]*)"', page)


@pytest.fixture
def report(daemon, tmp_path):
    def written(run):
        assert write_report(Path(daemon.settled(run).journal), tmp_path / "report.html").ok
        page = (tmp_path / "report.html").read_text("utf-8")
        assert not re.search(r"\b(nan|inf|None)\b(?!\.)", page)
        return page

    return written


@pytest.fixture
def finished(daemon, start):
    return daemon.settled(start(**SIMULATED, rule={"name": "logit"}))


def test_the_command_writes_the_answer_and_the_audit(finished, tmp_path):
    before = Path(finished.journal).read_bytes()
    printed = command_json("report", finished.journal, "--head", finished.head, cwd=tmp_path)
    page = (tmp_path / printed["report"]).read_text("utf-8")
    assert printed["audit"]["ok"] and Path(finished.journal).read_bytes() == before
    assert titles(page) == ["Levels", "Responses", "Score function"]
    assert page.count('<td class="whole">observed') == 30
    wanted = [finished.estimate.describe("mA"), finished.estimate.method, finished.head, "Theorem 1", "Passed"]
    for phrase in [*wanted, "A rehearsal", 'name = "logit"', "numpy", "rule's running score"]:
        assert phrase in text_of(page)


def test_a_changed_journal_gets_no_answer(finished, tmp_path):
    journal = tmp_path / "changed.jsonl"
    journal.write_bytes(Path(finished.journal).read_bytes().replace(b'"y":1', b'"y":0', 1))
    done = command("report", journal, "-o", tmp_path / "r.html", check=1)
    text = text_of((tmp_path / "r.html").read_text("utf-8"))
    assert "audit failed at line" in done.stderr
    assert text.startswith("Audit failed") and "interval" not in text and "Passed" not in text


def test_a_cut_journal_fails_against_the_noted_head(finished, tmp_path):
    journal, output = tmp_path / "cut.jsonl", tmp_path / "r.html"
    journal.write_bytes(b"".join(Path(finished.journal).read_bytes().splitlines(keepends=True)[:-8]))
    assert not write_report(journal, output, finished.head).ok
    assert "interval" not in text_of(output.read_text("utf-8"))
    assert write_report(journal, output).ok
    assert "This run is unfinished" in output.read_text("utf-8")


def test_it_never_writes_over_a_journal(finished, tmp_path):
    journal = Path(finished.journal)
    before = journal.read_bytes()
    (tmp_path / "soft.html").symlink_to(journal)
    (tmp_path / "hard.html").hardlink_to(journal)
    for output in (journal, "soft.html", "hard.html", "other.jsonl", "absent/r.html", "."):
        with pytest.raises(InputError, match=r"Name an \.html file"):
            write_report(journal, tmp_path / output)
    assert journal.read_bytes() == before


@pytest.mark.parametrize("rule", [rule for rule in RULES if rule not in ("score", "location")])  # those take functions
def test_every_rule(rule, daemon, start, report):
    run = start(**SIMULATED, rule={"name": rule}, **RULE_TABLES.get(rule, {}))
    page, found = report(run), daemon.client.status(run).estimate
    assert titles(page)[:2] == ["Levels", "Responses"]
    assert (found.message if found.value is None else found.describe("mA")) in text_of(page)
    for name, value in found.customary.items():
        assert f"{name.replace('_', ' ')}: {value:.6g}" in page


@pytest.mark.parametrize(
    "tables",
    [
        {"target": {"p": 0.8, "guess_rate": 0.5, "batch": 8}},
        {"target": {"direction": "falling", "batch": 8}, "stimulus": {"scale": "log", "min": 1e-6}},
        {"target": {"batch": 8}, "stimulus": {"levels": [0.4, 1, 2, 4, 6, 8, 10, 15]}},
        {"target": {"response": "count", "p": 3, "direction": "falling", "exposure": 0.5}},
        {"target": {"response": "continuous", "p": -2}, "stimulus": {"min": 1e9, "max": 1e9 + 1}},
    ],
)
def test_the_curve_meets_the_target_at_the_reported_threshold(tables, start, report):
    plot = report(start(**SIMULATED, **tables)).split('aria-label="Responses"')[1]
    target, answer, curve = (
        np.array(re.findall(r"(-?[\d.]+),(-?[\d.]+)", re.search(f'class="{kind}" d="(.*?)"', plot)[1]), float)
        for kind in ("target", "answer", "curve")
    )
    assert np.interp(answer[0, 0], *curve.T) == pytest.approx(target[0, 1], abs=1)  # pixels
    assert (curve[-1, 1] > curve[0, 1]) == (tables["target"].get("direction") == "falling")


def test_no_trials_and_no_answer(daemon, start, report):
    run = start(stop={"trials": 8})
    assert "No answer so far (too few trials)" in text_of(report(run))
    for trial in daemon.client.trials(run):
        trial.tell(0)
    page = report(run)
    assert "No answer (" in text_of(page) and "threshold is <strong>" not in page and 'class="answer" d' not in page


def test_a_dead_channel(daemon, start, report):
    run = start(target={"response": "count", "p": 10}, stop={"trials": 8})
    for trial in daemon.client.trials(run):
        trial.tell(0, exposure=2)
    text = text_of(report(run))
    assert "No answer (" in text and f"Total exposure {2 * daemon.client.status(run).trials}" in text


def test_corrections_say_who_and_why(daemon, start, report):
    client, run = daemon.client, start()
    for step in range(1, 9):
        client.tell(run, step, step % 2, extra={"specimen": f"S-{step}"})
    client.void(run, 2, "the fixture slipped", "ann")
    client.amend(run, 3, "a wrong key", "bo", y=0)
    client.override(run, 4.0, "the protocol asks", "cy")
    client.note(run, "the room is warm", "di")
    client.pause(run)
    text = text_of(report(run))
    for phrase in (
        "2 Voided ann the fixture slipped",
        "bo a wrong key",
        "y = 1.0: a wrong key (bo)",
        "overridden to 4 cy the protocol asks",
        "Note di the room is warm",
        "unfinished (paused)",
        "1 void",
        "S-8",
    ):
        assert phrase in text


def test_tracks_have_a_summary_first(daemon, start, report):
    tracks = [{"name": f"ch{index}", "simulation": {"threshold": 5 + index / 2}} for index in range(16)]
    schedule = {"catch_rate": 0.2, "catch_level": 0, "seed": 1}
    run = start(**SIMULATED | {"stop": {"trials": 10}}, tracks=tracks, schedule=schedule, rule={"name": "logit"})
    page = report(run)
    summary = text_of(page.split('class="track')[0])
    for track in daemon.client.status(run).tracks:
        assert f"{track.name} 0.5 10 of 10 {track.catch_responses:g} in {track.catch_trials}" in summary
    assert titles(page).count("Levels") == 16


def test_a_long_run_stays_small(tmp_path):
    spec = {"target": {"p": 0.5}, "stimulus": {"guess": 0, "spread": 1}, "rule": {"name": "robbins-monro"}}
    first, now, chance = header("long", parse_spec(spec), ""), datetime.now(UTC), random.Random(1)
    state, lines = RunState(first, now, ""), [encode(b"", 1, now, first)]

    def record(event):
        state.apply(event)
        lines.append(encode(lines[-1][1], len(lines) + 1, now, event))

    for step in range(1, 12_001):
        record(intent := next(commands.settle(state, now)))
        y = float(intent.x > chance.gauss())
        record(events.Observed(step, intent.x, y) if step % 4 else events.Voided(step, "rejected"))
        if step == 6_000:
            record(events.Noted("halfway", "ann"))
    (tmp_path / "long.jsonl").write_bytes(b"".join(line for line, *_ in lines))
    assert write_report(tmp_path / "long.jsonl", tmp_path / "long.html").ok
    page = (tmp_path / "long.html").read_text("utf-8")
    assert len(page) < 200_000
    for phrase in ("11,500 steps are not listed here. limen export", "of the 9,000 trials are drawn", "ann halfway"):
        assert phrase in text_of(page)
