"""Any response as the side of the target on which it fell, and the likelihood of those sides.

For binary responses that is all the data. For the others it needs no noise scale, and no outlier can sway it.
"""

import math

import numpy as np
from scipy import special

from limen.controller.estimates.grid import FARTHEST, FINEST, SPREADS, Window
from limen.controller.estimates.problem import Array, Problem

SLIP = 0.005  # the chance of a wrongly recorded response, as a share of the rarer response's at the target
MAX_LEVELS = 100  # more are pooled with their neighbours
_POOL = 0.12  # a pool's width, over its distance from the root

# Rows take turns: logit P = a·z + b·z³ is the logistic curve, or the normal one to 0.0002 (Bowling et al. 2009).
_HALF_A = np.resize([math.pi / math.sqrt(3), 1.5976], SPREADS) / 2
_HALF_B = np.resize([0.0, 0.070566], SPREADS)[:, None] / 2
_ROW_SCALES = np.resize([_HALF_A[0], 1.0], SPREADS)  # a normal row is scaled along with its cubic term


def offsets(problem: Problem, x: Array) -> Array:
    return ((x - problem.guess) / problem.spread).clip(-FARTHEST, FARTHEST)


class Curves:
    """The chance of a response above the target, for each root and spread of a grid."""

    def __init__(self, problem: Problem) -> None:
        self._target = target = problem.target
        self.chance, self.usual = target.p, 0.0  # at the root; ln of the expected spread
        if target.response == "continuous":
            self.chance = 0.5
        elif target.response == "count":
            self.chance, self.usual = _count_sides(target.p * target.size)
        self.chance = min(max(self.chance, 1e-9), 1 - 1e-9)
        slip = SLIP * min(self.chance, 1 - self.chance)
        self.floor, self.ceiling = max(target.guess_rate, slip), 1 - max(target.lapse_rate, slip)
        share = min(max((self.chance - self.floor) / (self.ceiling - self.floor), 1e-9), 1 - 1e-9)
        half = math.log(share / (1 - share)) / 2
        a, b = _HALF_A[1], _HALF_B[1, 0]
        cubic = 2 * math.sqrt(a / (3 * b)) * math.sinh(math.asinh(1.5 * half / a * math.sqrt(3 * b / a)) / 3)
        self.z = (
            cubic if target.response == "binary" else 0.0
        )  # how many spreads the root lies above the curve's middle
        self._z = np.resize([half / _HALF_A[0], cubic], SPREADS)[:, None]
        self._scaled_z = _ROW_SCALES[:, None] * self._z

    def hits(self, y: Array, size: Array) -> tuple[Array, Array]:
        """How many of each trial's responses lay above the target, and out of how many."""
        if self._target.response == "binary":
            return y, size
        excess = y - size * self._target.p
        return np.heaviside(excess, 0.5 if self._target.response == "continuous" else 0.0), np.ones_like(y)

    def swings(self, t: Array, roots: Array, spreads: Array) -> Array:
        """From −1 at the floor to 1 at the ceiling, by spread, level and root."""
        z: Array = np.dot((_ROW_SCALES / spreads)[:, None], (t[:, None] - roots).reshape(1, -1))
        z += self._scaled_z
        normal = z[1::2]
        factor = np.square(normal)  # in place from here on, since this is most of a step's time
        factor *= _HALF_B[1, 0]
        factor += _HALF_A[1]
        normal *= factor
        return np.tanh(z, out=z).reshape(SPREADS, len(t), len(roots))

    def fitted(self, u: Array, mass: Array) -> tuple[Array, Array]:
        """The chance and its slope, u spreads above the root, on the likelier shape."""
        row = int(mass[1::2].sum() > 0.5)
        z, a, b = u + self._z[row, 0], _HALF_A[row], _HALF_B[row, 0]
        swings = np.tanh(z * (a + b * z * z))
        return self.middle + self.half_span * swings, self.half_span * (1 - swings**2) * (a + 3 * b * z * z)

    @property
    def middle(self) -> float:
        return (self.floor + self.ceiling) / 2

    @property
    def half_span(self) -> float:
        return (self.ceiling - self.floor) / 2

    def log_likelihood(self, t: Array, ways: Array, counts: Array, roots: Array, spreads: Array) -> Array:
        """Of `counts` responses at each t, which were hits where `ways` is 1 and misses where it is −1."""
        chances = self.swings(t, roots, spreads)
        flat = chances.reshape(SPREADS, -1)
        flat += np.repeat((self.middle - (ways < 0)) / self.half_span, len(roots))
        np.log(np.abs(flat, out=flat), out=flat)
        return counts @ chances + float(counts.sum()) * math.log(self.half_span)

    def log_flat(self, hits: float, misses: float) -> float:
        """The evidence for a response that ignores the level: on target, or at any other rate."""
        on_target = hits * math.log(self.chance) + misses * math.log1p(-self.chance)
        elsewhere = math.lgamma(hits + 1) + math.lgamma(misses + 1) - math.lgamma(hits + misses + 2)
        return max(on_target, elsewhere + math.log(2))


def _count_sides(mean: float) -> tuple[float, float]:
    """For Poisson counts: the chance of one above the mean, and ln of that chance's spread, in factors of e."""
    mean = max(mean, 1e-9)
    if mean > 1e6:
        return 0.5, -0.5 * math.log(mean)
    k = math.floor(mean)
    chance = float(special.pdtrc(k, mean))
    log_slope = (k + 1) * math.log(mean) - mean - math.lgamma(k + 1)
    return chance, -0.5 * (float(special.ndtri(chance)) ** 2 + math.log(math.tau)) - log_slope


def _pools(t: Array, centre: float) -> Array:
    """A label for each level, shared by neighbours. Pools widen with their distance from `centre`."""
    scale = max(float(np.partition(np.abs(t - centre), len(t) // 5)[len(t) // 5]), FINEST * (1 + abs(centre)))
    labels = np.floor(np.arcsinh((t - centre) / scale) / _POOL + 0.37)  # no border lies at the centre
    return np.asarray(labels - labels.min(), np.intp)


class Sides:
    """The likelihood of some trials' sides. Each counts 1/`dispersion` as much as it would."""

    def __init__(self, curves: Curves, t: Array, hits: Array, sizes: Array, dispersion: float = 1.0) -> None:
        self._curves, self.usual, self.z, self.span = curves, curves.usual, curves.z, 2 * curves.half_span
        self.reach = float(np.abs(t).max())
        counts = np.concatenate([hits, sizes - hits]) / dispersion
        self.hits, self.misses = float(counts[: len(t)].sum()), float(counts[len(t) :].sum())
        self.start = _rough_window(t, hits - curves.chance * sizes, sizes / dispersion, curves)
        levels, ways = np.concatenate([t, t]), np.repeat([1.0, -1.0], len(t))
        if len(t) > MAX_LEVELS:
            labels = _pools(t, self.start.root)
            labels = np.concatenate([labels, labels + labels.max() + 1])
            totals = np.bincount(labels, counts)
            levels, ways = (np.bincount(labels, counts * v) / np.maximum(totals, 1e-300) for v in (levels, ways))
            counts = totals
        kept = counts > 0
        self._rows = levels[kept], ways[kept], counts[kept]

    def __call__(self, roots: Array, spreads: Array) -> Array:
        return self._curves.log_likelihood(*self._rows, roots, spreads)


def _rough_window(t: Array, excess: Array, sizes: Array, curves: Curves) -> Window:
    """Where the running sum of excesses turns, and how far from there responses still disagree with their side."""
    order = np.argsort(t)
    t, sums = t[order], excess[order].cumsum()
    turn = int((sums + 1e-9 * np.arange(len(t))).argmin())
    root = (t[turn] + t[min(turn + 1, len(t) - 1)]) / 2
    distances = np.abs(t - root)
    nearest = np.partition(distances, len(t) // 2)[len(t) // 2]
    spread = max(3 * float(nearest), 1e-9 * (1 + abs(root))) if nearest else math.exp(curves.usual)
    total = float(sizes.sum())
    return Window(float(root), spread * min(1.0, 2.5 / math.sqrt(total)), math.log(spread), 0.9)
