"""The opening of `auto`: each level is the one expected to teach most about the root."""

import math
from typing import Annotated

import numpy as np
from msgspec import Meta

from limen.controller.estimates.grid import FINEST, Posterior, Prior, Window, settled
from limen.controller.estimates.problem import Array, Problem, Trials
from limen.controller.estimates.sides import Curves, Sides, offsets
from limen.controller.spec.tables import Count

HORIZON = 1e6  # spreads from the guess; with no limit, the opening looks no farther
MAX_BATCH = 16  # a larger batch steers as one of this size
TIE = 1e-5  # gains this close are equal, whichever NumPy summed them

# Candidate levels, in spreads from the root. The long side is that of weaker stimuli.
_STEPS = np.array([-3.8, -2.75, -1.9, -1.4, -1.05, -0.75, -0.5, -0.3, -0.15, 0.0, 0.15, 0.3, 0.5, 0.8, 1.3, 2.0])
_ASTRIDE = _STEPS[np.abs(_STEPS) >= 0.5]
_SKEW = 0.003  # so that symmetric data put no candidate on a tie between two levels of a grid

Weight = Annotated[float, Meta(ge=0, le=100)]


class Design(Prior, frozen=True, kw_only=True):
    loss_power: Weight = 2.5  # an error counts as error² / spread^power
    slope_weight: Weight = 0.3  # of learning ln(spread), against the root
    astride_until: Count = 60  # counts and measurements keep off the root so long, which costs a line nothing
    probe_from: Count = 24  # from this trial on, a curve not yet shown to rise is probed
    probe_until: Weight = 1.8  # the ln Bayes factor that shows it
    probe_extra: Weight = 1.2  # more for counts and measurements, as a probe costs a line next to nothing
    probe_growth: Weight = 0.06  # and more by this with each trial after twice `probe_from`
    probe_weight: Weight = 6.0


class Opening:
    """Follows the trials one at a time, so its grid is the same however many arrive at once."""

    def __init__(self, problem: Problem, design: Design) -> None:
        self._problem, self._design = problem, design
        self._curves = Curves(problem)
        self._rows: list[tuple[float, float, float]] = []  # offset, hits, size
        self._hits = self._size = 0.0
        self._least, self._most = 0.0, 0.0
        self._posterior: Posterior | None = None

    def best_levels(self, trials: Trials) -> list[float]:
        """The best next level, then any that tie with it."""
        posterior = self._caught_up(trials)
        if posterior is None:
            return [self._problem.guess]
        weighted = posterior.weighted(self._design.loss_power)
        errors = posterior.errors()
        shift = float(weighted.sum(axis=0) @ errors)
        errors -= shift
        log_spread = float(weighted.sum(axis=1) @ posterior.log_spreads)
        variance = float(weighted.sum(axis=0) @ (errors * errors)) + 1e-300
        levels = self._candidates(posterior.found.root + shift, math.exp(log_spread), variance)
        if len(levels) == 1:
            return levels
        gains = self._gains(posterior, weighted, errors / math.sqrt(variance), log_spread, levels)
        ranked = sorted(zip((-gains).tolist(), levels, strict=True))
        return [level for loss, level in ranked if loss <= ranked[0][0] + TIE * abs(ranked[0][0])]

    def _gains(
        self, posterior: Posterior, weighted: Array, errors: Array, log_spread: float, levels: list[float]
    ) -> Array:
        """The share of the expected loss that a trial at each level would remove: covariance² / variance."""
        problem, curves = self._problem, self._curves
        t = (np.array(levels) - problem.guess) / problem.spread
        swings = curves.swings(t, posterior.roots, posterior.spreads)

        by_row = swings @ np.array([weighted, weighted * errors, posterior.mass]).transpose(1, 2, 0)
        mean, with_root, predicted = by_row.sum(axis=0).T
        with_spread = (posterior.log_spreads - log_spread) @ by_row[:, :, 0]
        chance = curves.middle + curves.half_span * mean
        noise = chance * (1 - chance) / curves.half_span**2
        if (batch := min(problem.target.batch, MAX_BATCH)) > 1:
            doubt = ((swings * swings) @ weighted[:, :, None]).sum(axis=(0, 2)) - mean * mean
            noise = doubt + (noise - doubt) / batch
        gains = (with_root**2 + self._design.slope_weight * with_spread**2) / noise
        return np.asarray(gains + self._probing(posterior, curves.middle + curves.half_span * predicted))

    def _caught_up(self, trials: Trials) -> Posterior | None:
        curves, posterior = self._curves, self._posterior
        for index in range(len(self._rows), trials.n):
            t = offsets(self._problem, trials.x[index : index + 1])
            hit, whole = (v.item() for v in curves.hits(trials.y[index : index + 1], trials.size[index : index + 1]))
            size = min(whole, MAX_BATCH)
            hit *= size / whole
            self._rows.append((t.item(), hit, size))
            self._hits, self._size = self._hits + hit, self._size + size
            self._least, self._most = min(self._least, t.item()), max(self._most, t.item())
            if posterior is not None:
                chance = curves.middle + curves.half_span * curves.swings(t, posterior.roots, posterior.spreads)[:, 0]
                posterior.update(hit * np.log(chance) + (size - hit) * np.log(1 - chance))
                if posterior.window.serves(posterior.found):
                    continue
            window = posterior.found if posterior else Window(0.0, self._design.guess_doubt, curves.usual, 1.2)
            posterior = self._posterior = settled(window, Sides(curves, *np.array(self._rows).T), self._design)
        return posterior

    def _candidates(self, root: float, spread: float, variance: float) -> list[float]:
        """Allowed levels about the root, none much farther out than those so far have ranged."""
        problem, z = self._problem, self._curves.z
        scale = max(math.sqrt(spread * spread + variance), 100 * FINEST * (1 + abs(root)))
        root -= _SKEW * scale
        centre = problem.guess + problem.spread * root
        steps = np.array([root])
        if problem.low < centre < problem.high:
            astride = problem.target.response != "binary" and len(self._rows) < self._design.astride_until
            around = problem.axis.sign * (_ASTRIDE if astride else _STEPS)
            steps = root + scale * around
            if abs(z) > 1:  # in a tail, levels toward the middle say more
                steps += (abs(z) - 1) * spread * (around * z < 0) * (around / 2).clip(-1, 1)
        stride = max(1.5, self._most - self._least)
        steps = steps.clip(max(self._least - stride, -HORIZON), min(self._most + stride, HORIZON))
        wanted = problem.guess + problem.spread * steps
        if not problem.levels.discrete:
            return sorted(set(wanted.clip(problem.low, problem.high).tolist()))
        levels = set(map(problem.nearest, wanted.tolist()))
        if len(steps) > 1 and len(levels) < 3:
            level = problem.levels.nearest(problem.axis.outward(centre))
            levels |= {problem.axis.inward(problem.levels.neighbour(level, way)) for way in (-1, 1)}
        return sorted(levels)

    def _probing(self, posterior: Posterior, chance: Array) -> Array | float:
        """The gain from telling a rising curve from a flat one, which levels at the root alone never do."""
        design, curves, n = self._design, self._curves, len(self._rows)
        if n < design.probe_from:
            return 0.0
        wanted = design.probe_until + design.probe_growth * max(n - 2 * design.probe_from, 0)
        if self._problem.target.response != "binary":
            wanted += design.probe_extra
        if posterior.log_evidence - curves.log_flat(self._hits, self._size - self._hits) > wanted:
            return 0.0
        flat = (self._hits + 4 * curves.chance) / (self._size + 4)
        divergence = chance * np.log(chance / flat) + (1 - chance) * np.log((1 - chance) / (1 - flat))
        return design.probe_weight / n * divergence
