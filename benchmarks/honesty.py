"""Whether limen's intervals cover, its refusals come when they should, and its warnings mean something.

    python benchmarks/honesty.py [--quick] [--only STUDY ...]

The coverage and false alarms of `auto` in the 40 cells are in accuracy.py. docs/accuracy.md explains the figures.
"""

import numpy as np
from accuracy_runs import (
    BINARY,
    CONTINUOUS,
    COUNT,
    GUESSES,
    ROOT,
    TARGETS,
    TWO_CHOICE,
    estimates,
    main,
    searches,
    spec_of,
    summary,
)

import limen
from limen.controller.rules import rule_names

LIMITS = (6, 14)


def _runnable(rule):
    """The first kind of response that the rule takes with its default settings."""
    for name, target in TARGETS.items():
        try:
            limen.Search(spec_of(target, 10, 1, rule=rule))
        except limen.LimenError:
            continue
        return name
    return None


def rules(scaled):
    """Coverage (and no estimate) of every rule after 40 trials, with the spread right, 3 times too small, too large."""
    for rule in rule_names():
        if (name := _runnable(rule)) is None:
            print(f"{rule:24} has no default settings")
            continue
        specs = [spec_of(TARGETS[name], ROOT + 0.7, spread, rule=rule) for spread in (1, 1 / 3, 3)]
        rows = [summary(estimates(spec, 40, scaled(400))) for spec in specs]
        print(f"{rule:24} {name:7}", *(f" {row.coverage:4.0%} ({row.failed:.0%})" for row in rows), flush=True)


def width(scaled):
    """Coverage of auto when the run stops on stop.width."""
    cases = [(BINARY, *guess, wanted) for wanted in (1.5, 0.8) for guess in GUESSES]
    for target, guess, spread, wanted in [*cases, (COUNT, 11, 0.5, 0.4), (CONTINUOUS, 11, 0.5, 0.8)]:
        ended = list(searches(spec_of(target, guess, spread, stop={"width": wanted}), 2000, scaled(200)))
        row, trials = summary([search.estimate() for search in ended]), np.median([search.trials for search in ended])
        print(
            f"{target.get('response', 'binary'):10} guess {guess:2}, {spread:3}  width {wanted}: {trials:3.0f} trials",
            f" covers {row.coverage:.1%}  width {row.width:.2f}",
            flush=True,
        )


def _moved(level):
    return lambda truth, x, trial, rng: truth.respond(level(x, trial))


FAULTS = {
    "dead": lambda truth, x, trial, rng: 0,
    "flat on target": _moved(lambda x, trial: ROOT),
    "flat off target": _moved(lambda x, trial: ROOT - 0.5),
    "reversed": _moved(lambda x, trial: 2 * ROOT - x),
}


def refusals(scaled):
    """The share of runs with no number after 40 trials: without limits, then with limits 4 spreads from the guess."""
    for name, target in (TARGETS | {"2AFC": TWO_CHOICE}).items():
        for fault, respond in FAULTS.items():
            runs = scaled(500 if fault == "flat on target" else 100)
            specs = [spec_of(target, 10, 1, limits=limits) for limits in (None, LIMITS)]
            shares = [summary(estimates(spec, 40, runs, respond)).failed for spec in specs]
            print(f"{name:11}{fault:24}", *(f"{share:5.0%}" for share in shares), flush=True)
        for beyond in (1, 5):
            spec = spec_of(target, 10, 1, limits=LIMITS, threshold=LIMITS[1] + beyond)
            trials = [search.trials for search in searches(spec, 1000, scaled(100))]
            share = summary(estimates(spec, 40, scaled(200))).failed
            print(f"{name:11}{beyond} spreads past a limit{share:14.0%}  ends after {np.median(trials):.0f} trials")


def warnings(scaled):
    """The share of answers with each warning."""
    cases = {
        f"{name}, {n} sound trials": (spec_of(t, 11, 1), n, None) for name, t in TARGETS.items() for n in (40, 400)
    }
    drifting = _moved(lambda x, trial: x - trial / 50)
    cases |= {f"{name}, 2 spreads' drift in 100": (spec_of(t, 11, 1), 100, drifting) for name, t in TARGETS.items()}
    cases |= {
        "count, 3 times the variance": (spec_of(COUNT, 11, 1, dispersion=3), 40, None),
        "count, shelved, 400 trials": (spec_of(COUNT, 11, 1, shape="shelved"), 400, None),
        "neyer, shelved, 400 trials": (spec_of(BINARY, 11, 1, rule="neyer", shape="shelved"), 400, None),
        "bruceton, p = 0.999": (spec_of({"p": 0.999}, 8, 1, rule="bruceton"), 40, None),
    }
    for label, (spec, trials, respond) in cases.items():
        found = [e for e in estimates(spec, trials, scaled(200), respond) if e.status == "ok"]
        shares = {
            topic: np.mean([any(warning.startswith(topic) for warning in e.warnings) for e in found])
            for topic in ("drift", "fit", "extrapolation")
        }
        row = summary(found)
        print(
            f"{label:38}", *(f"{topic} {share:5.1%} " for topic, share in shares.items()), f"covers {row.coverage:.0%}"
        )


if __name__ == "__main__":
    main(__doc__, [rules, width, refusals, warnings])
