"""The plots against the level: the fitted curve over the data, and the score function."""

import math

import numpy as np

from limen.controller.estimates.fitting import Line, fit_line
from limen.controller.estimates.models import LINKS, Binomial, Model, Normal, Poisson
from limen.controller.estimates.problem import Array, Trials
from limen.controller.report.canvas import NARROW, Plot, Scale
from limen.controller.report.subject import Subject
from limen.controller.spec import Target

POINTS = 61
MAX_GROUPS = 24

_SHAPES = {"binary": "logistic curve", "count": "exponential", "continuous": "straight line"}
_MEASURES = {"binary": "Share responding", "count": "Count per unit exposure", "continuous": "Response"}


def _model(target: Target) -> Model:
    if target.response == "binary":
        return Binomial(LINKS["logit"], target.guess_rate, target.lapse_rate)
    return Poisson() if target.response == "count" else Normal()


class Curve:
    """A track's responses, and the best curve through its reported threshold, so that picture and number agree."""

    def __init__(self, subject: Subject) -> None:
        self._subject, self._trials, self._target = subject, subject.track.trials, subject.track.spec.target
        self._bounds = subject.bounds(subject.estimate)
        self._model = _model(self._target)
        self._line = self._fit() if self._bounds.size else None

    def _fit(self) -> Line | None:
        trials, root = self._trials, float(self._subject.flip(self._bounds)[1])
        if self._target.response == "binary" and (trials.y == trials.size * (trials.x > root)).all():
            return None  # the best curve would be a step
        start = Line(root, self._model.eta_at(self._target.p), 0.0)
        fit = fit_line(self._model, trials, start, pinned=True)
        return fit.line if fit.converged and fit.line.slope > 0 else None

    def dispersion(self) -> float | None:
        """Pearson's, of counts about the curve."""
        trials = self._trials
        if self._line is None or self._target.response != "count" or trials.n < 3:
            return None
        expected = np.maximum(trials.size * self._model.mean(self._line.eta(trials.x)), 1e-100)
        return float(((trials.y - expected) ** 2 / expected).sum() / (trials.n - 2))

    def responses(self) -> Plot:
        subject, target, log = self._subject, self._target, self._target.response == "count"
        levels, means, sizes = _groups(self._trials, self._target.response == "binary")
        spanned = np.append(means, [0, 1] if target.response == "binary" else target.p)
        floor = spanned[spanned > 0].min() / 3 if log else -math.inf

        def height(mean: Array | float, floor: float = floor) -> Array:
            return np.log10(np.maximum(mean, floor)) if log else np.asarray(mean)

        caption = "Dots are mean responses, larger for more trials. " + self._about_curve()
        plot = Plot(
            subject.size or NARROW,
            subject.level_scale(subject.flip(self._trials.x)),
            Scale(height(spanned), _MEASURES[target.response], log=log),
            "Responses",
            caption + (" Open dots at the foot are counts of zero." if log and not means.all() else ""),
        )
        self._mark_answer(plot, float(height(target.p)))
        if self._line:
            steep = np.linspace(self._bounds[0], self._bounds[2], 9)
            places = np.union1d(np.linspace(plot.x.low, plot.x.high, POINTS), steep)
            plot.line("curve", places, height(self._model.mean(self._line.eta(subject.flip(places))), 1e-300))
        radii, zero = 2.4 + 3.2 * np.sqrt((sizes - sizes.min()) / sizes.max()), log & (means == 0)
        for kind, chosen in (("group", ~zero), ("miss", zero)):
            plot.scatter(kind, subject.flip(levels[chosen]), height(means[chosen]), radii[chosen])
        return plot

    def _about_curve(self) -> str:
        if self._line:
            return f"The {_SHAPES[self._target.response]} is fitted through the threshold, whose interval is shaded."
        if self._bounds.size:
            return "The interval is shaded. These responses fix no slope, so no curve is drawn."
        return "With no threshold, no curve is drawn."

    def score(self) -> Plot | None:
        """The rule's own S(t). For a rule that holds none, that of the fitted curve."""
        subject, trials, bounds = self._subject, self._trials, self._bounds
        near = bounds + np.ptp(bounds) * np.array([-0.6, 0, 0.6]) if bounds.size else subject.flip(trials.x)
        across = subject.level_scale(near)
        places = np.linspace(across.low, across.high, POINTS)
        with np.errstate(all="ignore"):
            values = subject.track.rule.score(trials, subject.flip(places))
        caption = "The rule's running score S(t). It advises the level at which this crosses zero."
        if values is None:
            if self._line is None:
                return None
            values = np.array([self._curve_score(self._line, root) for root in subject.flip(places)])
            caption = "Responses seen, less those the curve expects with its threshold here. The rule keeps no S(t)."
        drawn = np.abs(values) < 1e150
        plot = Plot(
            subject.size or NARROW, across, Scale(np.append(values[drawn], 0), "S(t)"), "Score function", caption
        )
        self._mark_answer(plot, 0)
        plot.line("curve", places[drawn], values[drawn])
        return plot

    def _curve_score(self, line: Line, root: float) -> float:
        """Observed responses less those expected if the threshold lay at `root`."""
        trials = self._trials
        expected = self._model.mean(Line(root, line.height, line.slope).eta(trials.x))
        return float(trials.y.sum() - trials.size @ expected)

    def _mark_answer(self, plot: Plot, target: float) -> None:
        if self._bounds.size:
            plot.strip("band", self._bounds[0], self._bounds[2])
            plot.upright("answer", self._bounds[1])
        plot.rule("target", target)


def _groups(trials: Trials, binary: bool) -> tuple[Array, Array, Array]:
    """The mean level, mean response and size of each level's trials, or of each bin's if levels are many."""
    levels, labels = np.unique(trials.x, return_inverse=True)
    bins = min(MAX_GROUPS, 6 + math.isqrt(trials.n)) if binary else 2 * MAX_GROUPS
    if len(levels) > bins:
        slots = np.floor((trials.x - levels[0]) / np.ptp(levels) * (bins - 1) + 0.5)
        labels = np.unique(slots, return_inverse=True)[1]
    sizes = np.bincount(labels, trials.size).astype(float)
    return np.bincount(labels, trials.x * trials.size) / sizes, np.bincount(labels, trials.y) / sizes, sizes
