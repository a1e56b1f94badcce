import contextlib
import json
import shutil
import subprocess

import pytest
from harness import LIMEN
from playwright.sync_api import sync_playwright

FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="module")  # Playwright keeps an event loop running, which asynchronous tests can't share
def browser():
    path = shutil.which("chromium")
    if path is None:
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=path, args=FLAGS) as launched:
        yield launched


@pytest.fixture
def page(browser):
    """A tab in which a script error or a breach of the content policy fails the test."""
    faults = []
    with browser.new_context(viewport={"width": 1200, "height": 800}) as context:
        tab = context.new_page()
        tab.on("pageerror", faults.append)
        tab.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
        yield tab
    assert not faults


@pytest.fixture(scope="session")
def dashboard():
    """`with dashboard(endpoint) as url`. It must log nothing, since a log would hold the token."""

    @contextlib.contextmanager
    def started(endpoint):
        arguments = [*LIMEN, "dashboard", "--endpoint", endpoint, "--json"]
        with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
            try:
                yield json.loads(process.stdout.readline())["url"]
            finally:
                process.terminate()
            printed = "".join(process.communicate())
            assert not printed, printed

    return started


@pytest.fixture(scope="session")
def url(dashboard, daemon):
    with dashboard(daemon.endpoint) as address:
        yield address


@pytest.fixture
def start(daemon):
    """Starts a run. Tables given by keyword are merged into a plain manual spec."""
    plain = {"target": {"p": 0.5}, "stimulus": {"unit": "mA", "min": 0, "max": 20}}

    def started(**tables):
        spec = tables | {name: table | tables.get(name, {}) for name, table in plain.items()}
        return daemon.client.start(spec).run

    return started
