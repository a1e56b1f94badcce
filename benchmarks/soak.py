"""Kills the daemon at random while faulty instruments are driven, then checks each journal against their ledgers.

    python benchmarks/soak.py [--kills 1000] [--seed 0] [--quick]

Every command carries its step, so that a ledger can name it. A plain instrument's reply does not, so the driver is
as blind as it would be in a lab. Responses are all different, so that none can pass for another.
SIGKILL leaves the page cache alone: this tests the order of writes and sends, not the disk. POSIX only.
"""

import argparse
import contextlib
import itertools
import multiprocessing
import os
import random
import shutil
import signal
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import limen
from limen import cli, simulators
from limen.controller.audit import replay
from limen.controller.history import History
from limen.simulators.faults import KINDS

LONGEST_LIFE_S = 1.0
LATE_S = 0.35  # so late that the port has been opened again, and the next step is due
FAULTS = [f"{kind}=0.004" for kind in KINDS]
LOWEST, HIGHEST, MAX_RISE = 2, 12, 1
FAILURES = ("repeated", "lost", "miscredited", "out of limits", "failed replays", "left unsafe", "daemon errors")

WAITS = {"timeout_s": 0.05, "late_s": 0.4}
UNATTENDED = {"on_doubt": "skip", "auto_resume": True}
PLAIN = {
    "driver": "serial",
    "port": "simulated",
    "trial": [{"send": "STIM {step} {x:.2f}", "expect": "Y {y}"}],
    "safe": [{"send": "OFF"}],
    "refusals": ["BUSY"],
}
ZMQ = {"driver": "zmq", "endpoint": "ipc://simulated", "send_safe": True}
SENSOR = {"driver": "serial", "port": "simulated", **WAITS, "trial": [{"expect": "{y} {artefact} {noise}"}]}
DEVICES = {
    "serial": PLAIN,
    "serial-unattended": PLAIN | UNATTENDED,
    "frames": PLAIN
    | UNATTENDED
    | {
        "line_end": "",
        "checksum": "crc16-modbus",
        "trial": [
            {"send": "L{x:u16le}", "expect": "L{x:u16le}"},
            {"send": "F{step:u32le}", "expect": "Y{y:i32le}", "fire": True},
        ],
    },
    "sensor": PLAIN
    | UNATTENDED
    | {
        "trial": [{"send": "STIM {step} {x}", "expect": "OK"}],
        "sensor": SENSOR,
        "undelivered_if": ["artefact < 1"],
        "reject_if": ["noise > 1"],
    },
    "visa": {key: value for key, value in PLAIN.items() if key != "port"} | {"driver": "visa", "resource": "simulated"},
    "zmq": ZMQ,
    "repeat-safe-zmq": ZMQ | {"repeat_safe": True, "auto_resume": True},
    "repeat-safe-serial": PLAIN
    | {
        "repeat_safe": True,
        "auto_resume": True,
        "hello": {"send": "HELLO", "expect": "BOOT {boot}"},
        "trial": [{"send": "STIM {boot} {token} {step} {x}", "expect": "Y {token} {step} {y}"}],
        "errors": ["REBOOTED"],
        "refusals": ["BUSY {token} {step}"],
    },
}


def serve(folder):
    os.dup2(os.open(folder / "log", os.O_WRONLY | os.O_CREAT | os.O_APPEND), sys.stderr.fileno())
    os.environ["XDG_STATE_HOME"] = str(folder)
    sys.argv = ["limen", "serve", "--state-dir", str(folder / "runs"), "--endpoint", f"ipc://{folder}/control"]
    cli.main()


def kill_and_restart(folder, kills, seed, killed, done):
    """Ends with a daemon that lives until `done`. One that dies by itself ends the soak."""
    context, rng = multiprocessing.get_context("forkserver"), random.Random(seed)
    context.set_forkserver_preload(["limen.cli.serve", "limen.simulators", "limen.controller.server.daemon", "pyvisa"])
    for number in itertools.count():
        process = context.Process(target=serve, args=[folder])
        process.start()
        if number < kills:
            done.wait(rng.uniform(0, LONGEST_LIFE_S))
        else:
            killed.set()
            while process.is_alive() and not done.wait(0.1):
                pass
        if not process.is_alive():
            raise RuntimeError(f"The daemon died by itself. Its log is in {folder}")
        process.kill()
        process.join()
        if done.is_set():
            return
        print(f"\r{number + 1} kills", end="", file=sys.stderr)


class Rig:
    """One run on its own instrument, and its operator."""

    def __init__(self, kind, seed):
        self.kind, self.name = kind, f"{kind}-{seed}"
        spec = {
            "target": {"response": "continuous", "p": 0},
            "stimulus": {"min": LOWEST, "max": HIGHEST, "max_rise": MAX_RISE, "spread": 3},
            "rule": {"name": "robbins-monro", "slope": 1e6},  # steps so large that the limits bind
            "stop": {"trials": 150},
            "device": DEVICES[kind] | ({} if "zmq" in kind else WAITS) | {"timeout_s": 0.05},
            "simulation": {"noise": 1e8, "threshold": (LOWEST, HIGHEST, 7)[seed % 3], "seed": seed},
        }
        self._stack = contextlib.ExitStack()
        self.instrument = self._stack.enter_context(simulators.serve(spec, faults=FAULTS, late_s=LATE_S))
        self._spec = spec | {"device": self.instrument.device}
        self.status = None
        self.heads = set()  # the daemon has vouched for these records

    def tend(self, client):
        self.status = status = client.status(self.name) if self.status else client.start(self._spec, self.name)
        self.heads.add(status.head)
        if status.state == "in_doubt":
            step = status.pending.step
            given = [stimulus["y"] for stimulus in self.instrument.stimuli if stimulus["step"] == step]
            outcome = ("observed", self._as_sent(given[0])) if given else ("lost",)
            self.heads.add(client.resolve(self.name, step, *outcome).head)
        if status.failed:
            client.resume(self.name)

    def _as_sent(self, y):
        return round(y) if self.kind == "frames" else y

    def close(self):
        self._stack.close()

    def audit(self):
        self.close()
        journal, stimuli = Path(self.status.journal), self.instrument.stimuli
        history, text = History(journal), journal.read_text()
        given = {stimulus["step"]: stimulus for stimulus in stimuli}
        rows = {row.step: row for row in history.rows}
        tally = Counter(f"steps {row.outcome}" for row in history.rows)
        tally.update(f"fault {stimulus['fault']}" for stimulus in stimuli if stimulus["fault"])
        tally["runs"], tally["stimuli"] = 1, len(stimuli)
        tally["steps that were in doubt"] = len(
            {record.data.step for record in history.incidents if type(record.data).__name__ in ("Lost", "Observed")}
        )
        levels = [stimulus["x"] for stimulus in stimuli]
        found = {
            "repeated": len(stimuli) - len(given),
            "lost": sum(step not in rows or rows[step].outcome == "not_delivered" for step in given)
            + sum(head not in text for head in self.heads),
            "miscredited": sum(
                row.step not in given or (row.x, row.y) != (given[row.step]["x"], self._as_sent(given[row.step]["y"]))
                for row in history.rows
                if row.outcome == "observed"
            ),
            "out of limits": sum(not LOWEST <= x <= HIGHEST for x in levels)
            + sum(after - before > MAX_RISE + 1e-9 for before, after in itertools.pairwise(levels)),
            "failed replays": int(not replay(journal).ok),
            "left unsafe": int(bool(stimuli) and self.instrument.ledger[-1]["event"] == "stimulus"),
        }
        if any(found.values()):
            print(f"\n{journal}: {found}", file=sys.stderr)
            journal.with_suffix(".ledger").write_text("\n".join(map(str, self.instrument.ledger)))
        return tally + Counter(found)


def operate(folder, seed, killed, done):
    seeds, tally = itertools.count(seed * 10**6), Counter()
    rigs = {kind: Rig(kind, next(seeds)) for kind in DEVICES}
    with limen.Client(f"ipc://{folder}/control", timeout_s=1) as client, contextlib.ExitStack() as stack:
        stack.callback(lambda: [rig.close() for rig in rigs.values()])  # their threads would outlive a failure
        while rigs and not done.wait(0.05):
            for kind, rig in list(rigs.items()):
                with contextlib.suppress(limen.LimenError):  # the daemon died, or the run had moved on
                    rig.tend(client)
                if rig.status and rig.status.state == "finished":
                    tally += rigs.pop(kind).audit()
                    if not killed.is_set():
                        rigs[kind] = Rig(kind, next(seeds))
    return tally


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--kills", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--quick", dest="kills", action="store_const", const=30)
    arguments = parser.parse_args()
    folder, began = Path(tempfile.mkdtemp(prefix="limen-soak-")), time.monotonic()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # leave no daemon behind
    killed, done = threading.Event(), threading.Event()
    with ThreadPoolExecutor(1) as pool:
        killer = pool.submit(kill_and_restart, folder, arguments.kills, arguments.seed, killed, done)
        killer.add_done_callback(lambda _: done.set())
        try:
            tally = operate(folder, arguments.seed, killed, done)
        finally:
            done.set()
    killer.result()
    tally["daemon errors"] = (folder / "log").read_text().count("Traceback")
    print(f"\n{arguments.kills} kills in {time.monotonic() - began:.0f} s")
    for name in [*sorted(tally.keys() - FAILURES), *FAILURES]:
        print(f"{name:<28}{tally[name]:>8}")
    if any(tally[name] for name in FAILURES):
        sys.exit(f"The journals, the ledgers and the log are in {folder}")
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
