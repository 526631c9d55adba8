"""The population stability index (PSI) of each column and of the score, and when it means drift.

    PSI = Σ (share - share in training) · ln(share / share in training),  over a column's groups of values

Two samples of one population, of n and m rows, have a PSI of about χ² · (1/n + 1/m). Rows that are alike count as
fewer: a run of equal values counts once, and a lasting correlation, as of an hour or the weather, adds to 1/n. Over
whole days, only the correlation that lasts a day does. None does for values far out of their range.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtri

from gbdtlr_spark.errors import listing
from gbdtlr_spark.model.distributions import DAY, DECILES, MISSING, OTHER, Distributions, group_sums
from gbdtlr_spark.model.value import Model
from gbdtlr_spark.progress import log
from gbdtlr_spark.values.rows import Rows

SCORE = "score"
_MAJOR_SHIFT = 0.25  # the PSI that credit scoring has long taken for one
NO_DISTRIBUTIONS = "This model has no record of its training distributions, as an older release trained it."

_LEAST_SHARE = 1e-4
_BY_CHANCE = 1e-4  # how often sampling alone may exceed its allowance
_NEVER_BY_CHANCE = 1e-6
_MOST_FOR_NEW_IDS = 3.0  # of PSI; an id that is stuck has twice that
_NEARLY_CONSTANT = 0.98  # a column whose commonest group has this share is stuck by nature
_EMPTIED = 0.05  # of its share in training, which a group keeps at most
_EMPTIED_SHARES = {"category": 0.5, "number": 0.19}  # of the training rows: one site may leave, but not two deciles
_PLAINLY = 2  # times the limit
_MOST_WARNINGS = 10
_MATTERS = 0.05  # in log-odds


@dataclass(frozen=True)
class GroupCounts:
    """What the PSI needs of some rows. Those of several batches add up with `+`."""

    counts: np.ndarray  # (lines, GROUPS): the rows in each group
    far_out: np.ndarray  # (lines,): the rows whose number is far out of training's range
    rows: int
    first: float = np.inf  # the earliest event's time
    last: float = -np.inf

    @classmethod
    def of(cls, distributions: Distributions, rows: Rows, margins: np.ndarray | None = None) -> "GroupCounts":
        """Without margins, the score is not judged."""
        return GroupedRows.of(distributions, rows, margins).counts()

    def __add__(self, other: "GroupCounts") -> "GroupCounts":
        first, last = min(self.first, other.first), max(self.last, other.last)
        counts, far_out = self.counts + other.counts, self.far_out + other.far_out
        return GroupCounts(counts, far_out, self.rows + other.rows, first, last)

    def __mul__(self, factor: int) -> "GroupCounts":
        return replace(self, counts=self.counts * factor, far_out=self.far_out * factor, rows=self.rows * factor)

    def as_whole_day(self) -> "GroupCounts":
        """For rows that are known to cover a day, whatever their times show."""
        return replace(self, first=-np.inf, last=np.inf)

    @property
    def has_whole_day(self) -> bool:
        """Two dates a day apart may be the minutes around midnight."""
        return self.last - self.first > DAY


@dataclass(frozen=True)
class GroupedRows:
    """What `GroupCounts` counts, row by row, so that a batch is grouped once for all of its periods."""

    groups: np.ndarray  # (lines, rows)
    far_out: np.ndarray  # (numbers, rows)
    times: np.ndarray

    @classmethod
    def of(cls, distributions: Distributions, rows: Rows, margins: np.ndarray | None = None) -> "GroupedRows":
        return cls(distributions.groups(rows, margins), distributions.far_out(rows), distributions.times(rows))

    def __getitem__(self, rows: np.ndarray) -> "GroupedRows":
        return GroupedRows(self.groups.take(rows, axis=1), self.far_out.take(rows, axis=1), self.times[rows])

    def counts(self) -> GroupCounts:
        far_out = np.zeros(len(self.groups))
        far_out[: len(self.far_out)] = np.count_nonzero(self.far_out, axis=1)
        first, last = np.fmin.reduce(self.times, initial=np.inf), np.fmax.reduce(self.times, initial=-np.inf)
        return GroupCounts(group_sums(self.groups), far_out, len(self.times), float(first), float(last))


@dataclass(frozen=True)
class Stability:
    """One column, or the score. A column of several numbers, such as a vector, is as its least stable one."""

    name: str
    line: int  # in the model's `Distributions`
    psi: float
    limit: float  # the PSI that sound rows stay below
    drifted: bool
    broken: bool  # it has drifted, it matters to the score, and it is stuck or has left much of its range
    moved_score: float  # an estimate of how far its change has moved a row's log-odds, on average

    def __str__(self) -> str:
        state = "looks broken" if self.broken else "has drifted" if self.drifted else "is stable"
        return f"{listing([self.name])} {state}: its population stability index against training is {self.psi:.2f}"


def psi(shares: np.ndarray, expected: np.ndarray, rows: float, expected_rows: float) -> np.ndarray:
    """Over the last axis. A group that is empty on one side counts there as half a row, and at least 0.01%."""

    def filled(own: np.ndarray, other: np.ndarray, count: float) -> np.ndarray:
        return np.where(own > 0, own, np.minimum(max(0.5 / count, _LEAST_SHARE), other))

    now, then = filled(shares, expected, rows), filled(expected, shares, expected_rows)
    ratios = np.divide(now, then, out=np.ones(now.shape), where=then > 0)
    return np.sum((now - then) * np.log(ratios), axis=-1)


def stability_of(model: Model, counts: GroupCounts) -> list[Stability]:
    """The columns that have moved the score most come first, and the score last. An older model gives none."""
    reference, encoder = model.distributions, model.layout.encoder
    if not (reference and counts.rows):
        return []
    rows = counts.rows
    shares, expected = counts.counts / rows, reference.shares
    variance = reference.run_length / rows + _correlation(reference, counts)
    indices, limits = psi(shares, expected, rows, reference.rows), _limits(model, variance)
    stuck = _stuck(shares, expected, variance)
    drifted = stuck | (indices > limits)
    moved = _moved_score(model, shares)
    out_of_range = _emptied(model, shares) & (indices > _PLAINLY * limits)
    broken = (stuck | out_of_range) & (moved > _MATTERS)

    def judged(name: str, line: int) -> Stability:
        flags = bool(drifted[line]), bool(broken[line])
        return Stability(name, line, float(indices[line]), float(limits[line]), *flags, float(moved[line]))

    names = [source.column.name for source in encoder.numbers + encoder.categories]
    worst_last = np.lexsort((indices[:-1], drifted[:-1], broken[:-1])).tolist()
    is_read = expected[:, OTHER:].sum(axis=1) > 0  # a training-only column is not
    lines = {names[line]: line for line in worst_last if is_read[line] and names[line] not in encoder.unused}
    columns = sorted((judged(name, line) for name, line in lines.items()), key=lambda each: -each.moved_score)
    has_scores = not shares[-1, MISSING]
    return columns + [judged(SCORE, len(names))] * has_scores


def broken_columns(model: Model, counts: GroupCounts) -> list[str]:
    """The reasons not to learn from these rows: a clause for each column that matters and has plainly broken."""
    return [str(each) for each in stability_of(model, counts) if each.broken]


def report_stability(model: Model, counts: GroupCounts) -> None:
    if not model.distributions:
        log.info("drift: not measured. %s", NO_DISTRIBUTIONS)
    drifted = [each for each in stability_of(model, counts) if each.drifted]
    for each in drifted[:_MOST_WARNINGS]:
        log.warning("%s. `gbdtlr monitor` shows how its values have moved.", each)
    if drifted[_MOST_WARNINGS:]:
        log.warning("%d more have drifted.", len(drifted) - _MOST_WARNINGS)


def _correlation(reference: Distributions, counts: GroupCounts) -> np.ndarray:
    is_daily = counts.has_whole_day and len(reference.daily_correlation)
    correlation = reference.daily_correlation if is_daily else reference.correlation
    return np.where(2 * counts.far_out > counts.rows, 0.0, correlation)


def _limits(model: Model, variance: np.ndarray) -> np.ndarray:
    """`variance` is 1 / independent rows, of those that are judged."""
    reference = model.distributions
    freedom = np.maximum(np.count_nonzero(reference.shares, axis=1) - 1, 1)
    chi_square = chdtri(freedom, _BY_CHANCE)
    limits = _MAJOR_SHIFT + chi_square * (variance + reference.run_length / reference.rows)
    limits += np.minimum(chi_square * 2 * reference.turnover, _MOST_FOR_NEW_IDS)  # as if every id had been replaced
    return limits + 2 * reference.known_psi


def _stuck(shares: np.ndarray, expected: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """Whether one group has taken nearly all rows, which chance would not do."""
    commonest = shares.argmax(axis=1)[:, None]
    now, then = (np.take_along_axis(each, commonest, axis=1)[:, 0] for each in (shares, expected))
    chance = np.maximum(then, _LEAST_SHARE) ** (1 / variance)
    return (1 - now <= _EMPTIED * (1 - then)) & (then < _NEARLY_CONSTANT) & (chance < _NEVER_BY_CHANCE)


def _emptied(model: Model, shares: np.ndarray) -> np.ndarray:
    """Whether values have left the groups that held much of training. Ids may, and the score is no column."""
    reference = model.distributions
    expected = reference.shares[:, OTHER:]
    emptied = np.sum(expected, axis=1, where=shares[:, OTHER:] < _EMPTIED * expected)
    spikes = np.maximum(reference.shares[: len(reference.edges) - 1].max(axis=1) - 1 / DECILES, 0)  # as of zeros
    numbers = _EMPTIED_SHARES["number"] * (1 - spikes)
    categories = np.where(reference.is_id, np.inf, _EMPTIED_SHARES["category"])
    return emptied > np.concatenate([numbers, categories, [np.inf]])


def _moved_score(model: Model, shares: np.ndarray) -> np.ndarray:
    """The earth mover's distance between the groups' effects now and in training, plus what groups do not show."""
    reference = model.distributions
    changes = shares - reference.shares
    order = np.argsort(reference.effects, axis=1)
    steps = np.diff(np.take_along_axis(reference.effects, order, axis=1), axis=1)
    carried = np.take_along_axis(changes[:, :, None], order, axis=1).cumsum(axis=1)[:, :-1]
    between_groups = np.sum(np.abs(carried) * steps, axis=1).mean(axis=1)
    return between_groups + np.abs(changes).sum(axis=1) / 2 * reference.spread
