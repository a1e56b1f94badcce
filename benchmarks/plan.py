"""Times `limen.plan` against questplus on the same study, and the steps of the familiar designs.

    python benchmarks/plan.py [--quick]

The study is 1,000 runs of 40 trials. questplus is timed on a few runs and scaled up, since every run costs it the
same. Its grid has 61 means, 15 spreads and 61 levels. Times are CPU times on one core, apart from the one marked.
"""

import argparse
import random
import time
from statistics import NormalDist

import numpy as np
import questplus

import limen

RUNS, TRIALS = 1000, 40
TRUTH = NormalDist(10.7, 1)
SPEC = {
    "target": {"p": 0.5},
    "stimulus": {"guess": 10, "spread": 1},
    "stop": {"trials": TRIALS},
    "simulation": {"threshold": TRUTH.mean},
}
DESIGNS = ["bruceton", "up-down", "biased-coin", "langlie", "neyer", "3pod", "robbins-monro-joseph", "kesten"]


def seconds(job, clock=time.process_time):
    start = clock()
    job()
    return clock() - start


def questplus_run(rng):
    grid = np.linspace(2, 18, 61)
    quest = questplus.QuestPlus(
        stim_domain={"intensity": grid},
        param_domain={"mean": grid, "sd": np.geomspace(1 / 8, 8, 15), "lower_asymptote": [0], "lapse_rate": [0]},
        outcome_domain={"response": ["yes", "no"]},
        func="norm_cdf",
        stim_scale="linear",
    )
    for _ in range(TRIALS):
        stimulus = quest.next_stim
        responded = rng.random() < TRUTH.cdf(stimulus["intensity"])
        quest.update(stim=stimulus, outcome={"response": "yes" if responded else "no"})
    return quest.param_estimate


def design_run(name, rng):
    search = limen.Search(SPEC | {"rule": {"name": name}})
    for _ in range(TRIALS):
        search.tell(rng.random() < TRUTH.cdf(search.ask()))


def each(job, repeats):
    job()  # loads its libraries
    return seconds(lambda: [job() for _ in range(repeats)]) / repeats


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    quick, rng = parser.parse_args().quick, random.Random(0)
    runs = 100 if quick else RUNS
    theirs = RUNS * each(lambda: questplus_run(rng), 3 if quick else 20)
    limen.plan(SPEC, runs=1)
    ours = RUNS / runs * seconds(lambda: limen.plan(SPEC, runs=runs, workers=1))
    print(f"questplus   {theirs:7.1f} s\nlimen.plan  {ours:7.1f} s, {theirs / ours:.0f} times as fast")
    if not quick:
        wall = seconds(lambda: limen.plan(SPEC, runs=RUNS), time.perf_counter)
        print(f"limen.plan  {wall:7.1f} s on the clock with its own choice of workers")
    for name in DESIGNS:
        step = each(lambda name=name: design_run(name, rng), 10 if quick else 100) / TRIALS
        print(f"{name:21} {1000 * step:.3f} ms a step")


if __name__ == "__main__":
    main()
