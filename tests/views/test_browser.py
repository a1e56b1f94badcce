"""The report and the dashboard in Chromium."""

import re
from pathlib import Path

from harness import Daemon, exported, until
from playwright.sync_api import expect

from limen.controller.report import write_report

expect.set_options(timeout=20_000)

MARKUP = "</svg></title><img id=planted src=x>\"'&amp;$x^2${{7*7}}"
SLOW = {"device": {"driver": "simulated", "gap_s": 0.05}, "stop": {"trials": 10_000}}


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def test_users_text_stays_text(page, daemon, url, start, tmp_path):
    tracks = [{"name": f"{name}{MARKUP}", "values": {"key": MARKUP}} for name in "ab"]
    run = start(title=MARKUP, stimulus={"unit": MARKUP}, tracks=tracks)
    for step in range(1, 17):
        daemon.client.tell(run, step, step // 2 % 2, extra={MARKUP: MARKUP})
    daemon.client.void(run, 3, MARKUP, MARKUP)
    status = daemon.client.note(run, "\u202eevil\x1b", MARKUP)
    write_report(Path(status.journal), tmp_path / "report.html")
    for address in ((tmp_path / "report.html").as_uri(), f"{url}runs/{run}", url):
        page.goto(address)
        assert page.locator("img, #planted").count() == 0
        assert MARKUP in page.inner_text("main")
        if address != url:
            assert MARKUP in page.title()
            assert "\\u202eevil\\x1b" in page.inner_text("main")
            assert page.locator("svg .label").nth(1).text_content().startswith("Level (</svg></title>")


def test_the_report_needs_nothing_else_and_prints_on_a4(page, daemon, start, tmp_path):
    status = daemon.settled(start(device={"driver": "simulated"}, stop={"trials": 30}))
    write_report(Path(status.journal), tmp_path / "report.html")
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((tmp_path / "report.html").as_uri())
    assert requests == [page.url]
    dots = page.locator("svg[aria-label=Levels] circle")
    assert dots.count() == 30
    frame = page.locator("svg[aria-label=Levels]").bounding_box()
    for left, top in dots.evaluate_all("all => all.map(dot => dot.getBoundingClientRect()).map(at => [at.x, at.y])"):
        assert 0 < left - frame["x"] < frame["width"] and 0 < top - frame["y"] < frame["height"]
    page.set_viewport_size({"width": 680, "height": 990})  # A4, less its margins
    page.emulate_media(media="print")
    assert page.evaluate("document.documentElement.scrollWidth") == 680
    widths = re.findall(rb"/MediaBox \[0 0 (\d+)", page.pdf(prefer_css_page_size=True))
    assert 2 <= len(widths) <= 4 and set(widths) <= {b"594", b"595"}


def test_a_run_is_drawn_live_and_steered(page, daemon, url, start):
    run = start(**SLOW)
    page.goto(url)
    page.get_by_role("link", name=run).click()
    dots = page.locator("svg[aria-label=Levels] circle")
    expect(dots.nth(dots.count() + 3)).to_be_attached()
    press(page, "Pause")
    expect(page.locator(".state")).to_have_text("paused")
    expect(dots).to_have_count(daemon.client.status(run).trials)
    press(page, "Resume")
    expect(page.locator(".state")).to_have_text("running")
    page.once("dialog", lambda dialog: dialog.dismiss())
    press(page, "Stop")
    trials = daemon.client.status(run).trials
    until(lambda: daemon.client.status(run).trials > trials + 2)
    page.once("dialog", lambda dialog: dialog.accept())
    press(page, "Stop")
    expect(page.locator(".state")).to_have_text("finished")
    assert daemon.client.status(run).reason.startswith("stopped")


def test_a_slow_double_click_answers_one_step(page, daemon, url, start):
    run = start()
    page.clock.install(time=0)
    page.clock.pause_at(1_000)  # so that a slow machine can't outwait the guard
    page.goto(f"{url}runs/{run}")
    page.get_by_label("Level given").fill("9.5")
    page.get_by_label("Level given").press("Enter")  # which must not choose a response
    press(page, "No response (0)")
    page.wait_for_selector("[data-step='2']")
    page.mouse.down()  # on the new step's button, which is not yet armed
    page.mouse.up()
    page.clock.run_for(1_000)
    expect(page.get_by_role("button", name="No response")).to_be_enabled()
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    press(page, "Response (1)")
    page.wait_for_selector("[data-step='3']")
    rows = exported(daemon.client.status(run).journal)
    assert [row["y"] for row in rows] == ["0", "1", ""] and rows[0]["x"] == "9.5" != rows[1]["x"]


def test_typing_survives_refreshes_and_refusals(page, daemon, url, start):
    run = start(target={"response": "continuous"})
    page.goto(f"{url}runs/{run}")
    field = page.get_by_label("Response", exact=True)
    field.press_sequentially("1,")
    daemon.client.note(run, "from elsewhere")
    expect(page.get_by_text("from elsewhere")).to_be_visible()
    page.keyboard.type("5\n")
    expect(page.locator("#message")).to_contain_text("not '1,5'")
    field.fill("1.5")
    page.get_by_label("label").fill("007")
    daemon.client.pause(run)
    press(page, "Resume")
    expect(field).to_have_value("1.5")
    press(page, "Record")
    expect(page.locator("#message")).to_have_text("Recorded step 1: response 1.5.")
    assert exported(daemon.client.status(run).journal)[0]["label"] == "007"


def test_a_crash_is_announced_and_its_doubt_resolved(page, dashboard, tmp_path):
    spec = {"target": {"p": 0.5}, "stimulus": {"min": 0, "max": 20}, **SLOW}
    with Daemon(tmp_path) as daemon, dashboard(daemon.endpoint) as url:
        journal = Path(daemon.client.start(spec, "rig").journal)
        until(lambda: daemon.client.status("rig").trials >= 6)
        page.goto(f"{url}runs/rig")
        daemon.kill()
        # As a crash during step 3 leaves it. The dashboard holds later records, and must notice that they are gone.
        journal.write_bytes(b"".join(journal.read_bytes().splitlines(keepends=True)[:6]))
        expect(page.get_by_role("alert")).to_contain_text("daemon")
        daemon.start()
        expect(page.get_by_role("alert")).to_be_hidden()
        expect(page.locator(".state")).to_have_text("in doubt")
        page.get_by_label("I know the response").check()
        page.get_by_label("Response, if known").fill("1")
        page.get_by_label("How you know").fill("seen on the scope")
        page.get_by_label("By", exact=True).fill("ann")
        press(page, "Resolve")
        expect(page.locator(".state")).to_have_text("paused")
        expect(page.locator("svg[aria-label=Levels] circle")).to_have_count(3)
    write_report(journal, tmp_path / "report.html")
    page.goto((tmp_path / "report.html").as_uri())
    assert re.search(r"(?s)by a crash.*Resolved as observed: y = 1 .*ann\s+seen on the scope", page.inner_text("main"))
