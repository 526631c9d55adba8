"""The distributions that a model keeps of its training rows, against which later rows are judged."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from gbdtlr_spark.explain.effects import Effects, affordable_rows, spread_out
from gbdtlr_spark.explain.rule_text import MIN_ROWS
from gbdtlr_spark.features.bins import without_spikes
from gbdtlr_spark.model.distributions import DAY, DECILES, GROUPS, MOST_LEVELS, Distributions, group_sums
from gbdtlr_spark.model.predictor import Predictor
from gbdtlr_spark.model.stability import psi
from gbdtlr_spark.model.training_only import blanked
from gbdtlr_spark.model.value import Model
from gbdtlr_spark.values.columns import looks_like_id, name_key
from gbdtlr_spark.values.keys import MISSING_KEY
from gbdtlr_spark.values.rows import Rows

_MOST_ROWS = 50_000
_MOST_VALUES, _MOST_SCORECARD_VALUES = 256, 10_000  # of one category
_FEW_IDS = 8
_NEW_VALUES = 0.01  # of the later rows: a category with more is an id, and a number with more has a trend
_NEXT = 0.5  # a distance that always rounds up to the next row
_NEARBY = 50  # rows of the table: further apart than those of one request, and nearer than those of one hour


def distributions_of(
    model: Model,
    converted: Sequence[pa.Array],
    rows: Rows,
    weights: np.ndarray,
    table_rows: int,
    held_margins: np.ndarray | None = None,
    held_weights: np.ndarray | None = None,
    time_column: str | None = None,
    seconds: np.ndarray | None = None,
) -> Distributions:
    """`rows` are a sample of `table_rows` rows, in order of time or position, and `converted` holds their columns.

    `model` is the one that will serve. With `weights`, the sample stands for the table. `held_margins` are those of
    held-out rows, by a model that was fitted without them. `seconds` are the rows' times or days, if known.
    """
    values, levels, is_id = _categories(model, converted, rows)
    chosen = spread_out(len(rows), _MOST_ROWS)
    rows, weights = blanked(rows[chosen], model.layout.encoder), weights[chosen] / weights[chosen].sum()
    predictor = Predictor(model)
    margins = predictor.margins(rows)
    lines = [*_timeless(model, rows.numbers), margins[:, 0]]
    grouping = Distributions(
        rows=float(1 / (weights @ weights)),
        edges=np.array([_deciles(line, weights) for line in lines]),
        ranges=np.array([_range(line) for line in rows.numbers]).reshape(-1, 2),
        levels=levels,
        is_id=is_id,
        values=values,
    )
    groups = grouping.groups(rows, margins)
    shares = group_sums(groups, weights)
    turnover = np.zeros(len(groups))
    for category in np.flatnonzero(is_id):
        turnover[len(rows.numbers) + category] = _coincidence(rows.keys[category][rows.keys[category] != MISSING_KEY])
    known_psi = np.zeros(len(groups))
    if model.settings.get("data", {}).get("weight_column"):  # later rows may be like these with or without it
        known_psi += psi(group_sums(groups) / len(rows), shares, len(rows), grouping.rows)
    known_psi[-1] += _held_out_psi(grouping, shares[-1], held_margins, held_weights)
    correlation = _correlation(groups, _NEARBY * len(rows) / table_rows)
    some = spread_out(len(rows), affordable_rows(model))
    effects, spread = _group_effects(model, predictor, rows[some], groups[:, some], weights[some])
    daily = np.zeros(0) if seconds is None else _daily_correlation(groups, seconds[chosen])
    return replace(
        grouping,
        daily_correlation=np.minimum(daily, correlation[: len(daily)]),
        time_line=_time_line(model, time_column),
        shares=shares,
        correlation=correlation,
        run_length=np.clip((1 - correlation) / np.maximum(1 - _correlation(groups, _NEXT), 1e-9), 1, _NEARBY),
        turnover=turnover,
        known_psi=known_psi,
        effects=effects,
        spread=spread,
    )


def _categories(
    model: Model, converted: Sequence[pa.Array], rows: Rows
) -> tuple[dict[str, list[str]], np.ndarray, np.ndarray]:
    """The `values`, `levels` and `is_id` of `Distributions`. Only a scorecard keeps rare values, for its table."""
    is_scorecard = model.settings.get("trees", {}).get("count") == 0  # boosting may keep no tree of any model
    fewest, most = (1, _MOST_SCORECARD_VALUES) if is_scorecard else (MIN_ROWS, _MOST_VALUES)
    texts = {each.name: array for each, array in zip(model.columns, converted, strict=True) if each.kind == "category"}
    values, is_id = {}, np.zeros(len(texts), bool)
    levels = np.full((len(texts), MOST_LEVELS), MISSING_KEY, np.uint64)
    for category, (name, keys) in enumerate(zip(texts, rows.keys, strict=True)):
        present = np.flatnonzero(keys != MISSING_KEY)
        distinct, firsts, counts = np.unique(keys[present], return_index=True, return_counts=True)
        named = np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts >= fewest), most)]
        if name not in model.layout.encoder.unused:
            values[name] = texts[name].take(present[firsts[named]]).to_pylist()
        new_rows = counts[present[firsts] >= 0.9 * len(keys)].sum()
        has_new = new_rows >= max(MIN_ROWS, _NEW_VALUES * 0.1 * len(keys))
        is_id[category] = has_new or len(distinct) > (_FEW_IDS if looks_like_id(name) else MOST_LEVELS)
        if not is_id[category]:
            levels[category, : len(named)] = distinct[named]
    for category, name in enumerate(texts):
        if name_key(name) in _clocks(model):  # all of its values fall in one group
            is_id[category], levels[category] = False, MISSING_KEY
    return values, levels, is_id


def _clocks(model: Model) -> set[str]:
    """The columns that tell the time, as `name_key` spells them. Only their missing values are judged."""
    named = [model.settings.get("data", {}).get("time_column"), model.settings.get("window", {}).get("column")]
    times = [column.name for column in model.columns if column.kind == "timestamp"]
    return {name_key(name) for name in named + times if name}


def _timeless(model: Model, numbers: np.ndarray) -> list[np.ndarray]:
    clocks, pairs = _clocks(model), zip(model.layout.encoder.numbers, numbers, strict=True)
    return [np.zeros(len(line)) if name_key(source.column.name) in clocks else line for source, line in pairs]


def _deciles(numbers: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each edge lies halfway between two values, so that rounding carries none across. Few values get a group each."""
    finite = np.isfinite(numbers)
    values, places = np.unique(numbers[finite], return_inverse=True)
    lasts = np.arange(len(values) - 1)
    if len(values) > DECILES:
        below = np.cumsum(without_spikes(np.bincount(places, weights[finite]), DECILES))
        wanted = (np.arange(1, DECILES) / DECILES - 1e-9) * below[-1]
        lasts = np.unique(np.minimum(below.searchsorted(wanted), len(values) - 2))
    edges = np.full(DECILES - 1, np.inf)
    edges[: len(lasts)] = values[lasts] / 2 + values[lasts + 1] / 2
    return edges


def _range(numbers: np.ndarray) -> tuple[float, float]:
    """A number that kept leaving its range, as a counter does, has no bounds."""
    finite = numbers[np.isfinite(numbers)]
    early, late = np.array_split(finite, 2)
    if not len(late) or np.mean((late < early.min()) | (late > early.max())) > _NEW_VALUES:
        return -np.inf, np.inf
    return finite.min(), finite.max()


def _coincidence(values: np.ndarray) -> float:
    """The chance that two rows have the same value."""
    return float(np.sum((np.unique(values, return_counts=True)[1] / max(len(values), 1)) ** 2))


def _correlation(groups: np.ndarray, distance: float) -> np.ndarray:
    """Of rows about `distance` apart. That varies, so as not to keep step with a cycle such as a page's slots."""
    count = groups.shape[1]
    steps = np.ceil(distance * np.random.default_rng(0).uniform(0.5, 1.5, count)).astype(np.intp)
    return _kappa(groups, (np.arange(count) + steps) % count)


def _time_line(model: Model, column: str | None) -> int | None:
    sources = [(name_key(each.column.name), each.part) for each in model.layout.encoder.numbers]
    wanted = (name_key(column or ""), "time")
    return sources.index(wanted) if wanted in sources else None


def _daily_correlation(groups: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Of any two rows of one day."""
    order = np.lexsort((np.random.default_rng(0).random(len(times)), times // DAY))
    return _kappa(groups[:, order], np.roll(np.arange(len(times)), 1))


def _kappa(groups: np.ndarray, partners: np.ndarray) -> np.ndarray:
    """Cohen's kappa between the groups of the rows and of their partners, less two standard errors."""
    count = groups.shape[1]
    alike = np.mean(groups == groups[:, partners], axis=1)
    by_chance = np.sum((group_sums(groups) / count) ** 2, axis=1)
    error = np.sqrt(by_chance * (1 - by_chance).clip(0) / count)
    return np.clip((alike - by_chance - 2 * error) / np.maximum(1 - by_chance, 1e-9), 0, 1)


def _held_out_psi(
    grouping: Distributions, expected: np.ndarray, margins: np.ndarray | None, weights: np.ndarray | None
) -> float:
    if margins is None or not len(margins):
        return 0.0
    sums = np.bincount(grouping.score_groups(margins), weights, GROUPS)
    return float(psi(sums / (sums.sum() or 1.0), expected, len(margins), grouping.rows))


def _group_effects(
    model: Model, predictor: Predictor, rows: Rows, groups: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The `effects` and `spread` of `Distributions`. The score's effect is the sum of all columns'."""
    encoder, effects = model.layout.encoder, Effects(model, predictor)
    places = {column: place for place, column in enumerate(model.columns)}
    columns = [places[source.column] for source in encoder.numbers + encoder.categories]
    active = predictor.active_features(rows)
    weights = weights / (weights.sum() or 1.0)
    masses = np.maximum(group_sums(groups, weights), 1e-300)
    means, spread = np.zeros((len(groups), GROUPS, model.outputs), np.float32), np.zeros(len(groups))
    for output in range(model.outputs):
        by_column = effects.by_column(active, output)
        by_column -= (by_column @ weights)[:, None]
        for line, own in enumerate([*(by_column[column] for column in columns), by_column.sum(axis=0)]):
            means[line, :, output] = np.bincount(groups[line], weights * own, GROUPS) / masses[line]
            spread[line] += weights @ np.abs(own - means[line, groups[line], output]) / model.outputs
    return means, spread
