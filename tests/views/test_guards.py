"""What the dashboard's server admits, and what it refuses."""

import contextlib
import http.client
import json
from urllib.parse import urlsplit

import pytest
from harness import EXAMPLES, Daemon, command_json

from limen.controller import rpc
from limen.controller.dashboard.mirror import Mirror
from limen.controller.dashboard.pages import Pages


def fetch(url, form=None, **headers):
    """A header given as None is left out."""
    parts = urlsplit(url)
    if form is not None:
        headers = {"Origin": f"http://{parts.netloc}"} | headers
    headers = {name.replace("_", "-"): value for name, value in headers.items() if value is not None}
    with contextlib.closing(http.client.HTTPConnection(parts.netloc)) as connection:
        connection.request("GET" if form is None else "POST", parts.path, form and json.dumps(form), headers)
        reply = connection.getresponse()
        return reply.status, reply.read().decode(), reply.headers


def test_it_is_on_loopback_with_a_strict_policy(url):
    status, _, headers = fetch(url)
    assert status == 200 and urlsplit(url).hostname == "127.0.0.1"
    assert headers["Referrer-Policy"] == "no-referrer"
    assert "default-src 'none'" in headers["Content-Security-Policy"]
    assert "unsafe" not in headers["Content-Security-Policy"]


def test_the_token_the_host_and_the_origin_must_all_be_right(daemon, url, start):
    run, stop = start(), {"action": "stop"}
    address, token = f"{url}runs/{run}", urlsplit(url).path
    for wrong in ("/", token[:-2] + "/", token[:-1] + "x/", "/%C3%A9/"):
        assert fetch(address.replace(token, wrong))[0] == fetch(address.replace(token, wrong), stop)[0] == 403
    for headers in ({"Host": "lab.example"}, {"Origin": "http://127.0.0.1:1"}, {"Origin": "null"}):
        for status, body, _ in (fetch(address, **headers), fetch(address, stop, **headers)):
            assert status == 403 and token not in body
    assert fetch(address, stop, Origin=None)[0] == 403
    assert fetch(f"{address}?action=stop")[0] == 200
    assert daemon.client.status(run).state == "waiting"
    assert fetch(address, stop)[0] == 200
    assert daemon.client.status(run).state == "finished"


@pytest.mark.parametrize(
    ("form", "cause"),
    [
        ({"action": "start"}, "The dashboard can"),
        ({"action": "tell", "step": "1"}, "not understood"),
        ({"action": "tell", "step": "1", "y": "1,5"}, "must be a number"),
        ({"action": "tell", "step": "1", "y": "1", "x": "nan"}, "finite"),
        ({"action": "tell", "step": "1", "y": "2"}, "0 or 1"),
        ({"action": "tell", "step": "2", "y": "1"}, "no step 2"),
        (["tell"], "not understood"),
    ],
)
def test_a_bad_form_records_nothing(form, cause, daemon, url, start):
    run = start()
    status, body, _ = fetch(f"{url}runs/{run}", form)
    assert status == 400 and cause in body
    assert daemon.client.status(run).trials == 0


def test_a_stale_form_neither_answers_the_next_step_nor_resumes(daemon, url, start):
    run = start()
    address, form = f"{url}runs/{run}", {"action": "tell", "step": "1", "y": "1"}
    assert [fetch(address, each)[0] for each in (form, form, form | {"y": "0"})] == [200, 200, 400]
    seen = daemon.client.pause(run)
    daemon.client.note(run, "hands in the rig")
    assert "has changed" in fetch(address, {"action": "resume", "head": seen.head})[1]
    assert (seen.trials, daemon.client.status(run).state) == (1, "paused")


def test_size_and_unknown_pages(url, start):
    assert fetch(f"{url}runs/{start()}", "", Content_Length="70000")[0] == 413
    assert fetch(f"{url}../pages.py")[0] == 404
    status, body, _ = fetch(f"{url}runs/absent")
    assert status == 404 and "There is no run" in body


def test_a_run_whose_rule_only_the_daemon_has_can_still_be_steered(tmp_path):
    (info := tmp_path / "theirs-1.dist-info").mkdir()
    (info / "entry_points.txt").write_text("[limen.rules]\ntheirs = limen_clipped:Clipped\n")
    (info / "METADATA").write_text("Name: theirs\n")
    env = {"PYTHONPATH": f"{tmp_path}:{EXAMPLES / 'custom_rule'}", "PYTHONDONTWRITEBYTECODE": "1"}
    with Daemon(tmp_path, env=env) as daemon:
        daemon.client.start({"target": {"p": 0.5}, "stimulus": {"min": 0, "max": 1}, "rule": {"name": "theirs"}}, "r")
        page = Pages(daemon.client, "/", "ann").run("r")
    assert all(part in page for part in ("be drawn here", 'value="stop"', 'value="tell"'))


def test_a_run_longer_than_one_batch_of_records_is_read_whole(daemon, start):
    rule = {"name": "robbins-monro"}
    run = start(device={"driver": "simulated"}, rule=rule, stop={"trials": rpc.MAX_RECORDS // 2 + 10})
    status = daemon.settled(run)
    assert Mirror(daemon.client, run).caught_up().state.trials == status.trials > rpc.MAX_RECORDS // 2


def test_a_port_in_use(url):
    assert command_json("dashboard", "--port", urlsplit(url).port, check=1)["error"]["code"] == "busy"
