"""Each command's whole process, beside importing scipy.optimize"""

import itertools
import json
import os
import subprocess
import sys

from timing.clock import compare, medians, seconds
from timing.daemon import LIMEN, SPEC, daemon
from timing.journals import long_journal

SIZES = (40, 10_000)


def measure(folder, _):
    environment = os.environ | {"XDG_STATE_HOME": str(folder), "LIMEN_KEYS": str(folder / "keys")}

    def process(*command):
        return seconds(
            lambda: subprocess.run(list(map(str, command)), env=environment, check=True, capture_output=True)
        )

    def timed(what, words, rounds=3, target=None):
        ours, floor = medians(
            lambda: process(*LIMEN, *(words() if callable(words) else words)),
            lambda: process(sys.executable, "-c", "import scipy.optimize"),
            rounds=rounds,
        )
        compare(f"limen {what}", ours, "import scipy.optimize", floor, target)

    def spec_file(trials, device):
        path = folder / f"{device}-{trials}.json"
        path.write_text(json.dumps(SPEC | {"rule": {}, "stop": {"trials": trials}, "device": {"driver": device}}))
        return path

    manual = spec_file(40, "manual")
    with daemon(folder / "runs") as client:
        environment["LIMEN_ENDPOINT"] = client.endpoint
        run, steps = client.start(manual).run, itertools.count(1)
        timed("tell", lambda: ["tell", run, step := next(steps), step % 2], rounds=9)
        timed("status", ["status", run], rounds=15, target=0.5)
        for verb in ("ask", "pause", "resume"):
            timed(verb, [verb, run])
        timed("note", ["note", run, "text"])
        timed("amend", lambda: ["amend", run, 1, "--x", next(steps), "--why", "w"])
        timed("override", ["override", run, 10, "--why", "w"])
        timed("void", lambda: ["void", run, client.ask(run).step, "--why", "w"])
        timed("resolve", lambda: ["resolve", fresh := client.start(manual).run, client.ask(fresh).step, "lost"])
        for verb in ("stop", "watch"):
            timed(verb, [verb, run])
        timed("start", ["start", manual])
        timed("list", ["list"])
    for words in (["--help"], ["keys"], ["ports"], ["check", manual], ["demo"]):
        timed(words[0], words)
    for size in SIZES:
        journal = long_journal(folder / "runs", size)
        timed(f"run, {size:,} trials", ["run", spec_file(size, "simulated")])
        for words in (["replay"], ["export"], ["fit"], ["report", "-o", folder / "report.html"]):
            timed(f"{words[0]}, {size:,} trials", [*words, journal])
    for runs in (100, 1000):
        timed(f"plan, {runs:,} runs of 40", ["plan", manual, "--runs", runs], rounds=1)
