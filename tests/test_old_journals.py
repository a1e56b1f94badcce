"""A release wrote the journals in tests/journals. They are never edited, and must always resume and replay."""

import shutil
from pathlib import Path

import pytest
from harness import Daemon, until

from limen.controller.audit import replay
from limen.controller.history import History
from limen.controller.rules import rule_names

JOURNALS = sorted(Path(__file__).with_name("journals").glob("*.jsonl"))


@pytest.fixture(scope="module")
def heir(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inherited")
    for journal in JOURNALS:
        shutil.copy(journal, folder)
    with Daemon(folder) as daemon:
        yield daemon


@pytest.mark.parametrize("journal", JOURNALS, ids=lambda path: path.stem)
def test_it_replays_and_goes_on_to_its_end(heir, journal):
    verdict, run, client = replay(journal), journal.stem, heir.client
    assert verdict.ok and verdict.trials, verdict.message
    status = client.status(run)
    assert status.trials == verdict.trials
    if status.state == "in_doubt":
        status = client.resolve(run, status.pending.step, "lost")
    if status.state == "paused":
        client.resume(run)
    for trial in client.trials(run) if status.driver == "manual" else ():
        trial.tell(trial.step % 2)
    until(lambda: client.status(run).state == "finished")
    continued = heir.folder / journal.name
    assert continued.read_bytes().startswith(journal.read_bytes()) and replay(continued).sealed


def test_every_rule_and_driver_has_one():
    states = [History(journal).state for journal in JOURNALS]
    rules = {lane.spec.rule["name"] for state in states for lane in state.lanes.values()}
    assert set(rule_names()) - rules == {"score", "location"}, "only those take Python objects"
    drivers = {state.header.spec["device"]["driver"] for state in states}
    assert drivers >= {"manual", "serial", "zmq", "visa", "simulated"}
