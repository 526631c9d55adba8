"""Rows that give each other's labels away, and so must stay on one side of the hold-out."""

from itertools import islice, product

import numpy as np
import pyarrow as pa

from gbdtlr_spark.holdout.batch import Batch
from gbdtlr_spark.holdout.orders import group_keys
from gbdtlr_spark.values.columns import looks_like_id
from gbdtlr_spark.values.notation import Notation
from gbdtlr_spark.values.row_hash import row_hashes
from gbdtlr_spark.values.text import dictionary_encoded, is_numeric

_FEWEST_GROUPS = 100  # fewer values that fix the label are a rule to learn, and not rows to recognise
FEWEST_EXPECTED = 20  # events that chance should have given, before their absence counts
_RARELY = 0.1  # of what chance gives
_SEARCHED_ROWS, _SEARCHED_PAIRS = 10_000, 300  # for running totals, which take a sort for each id and number


def value_codes(values: pa.Array) -> np.ndarray:
    """Each distinct value's number, and -1 for a missing one."""
    if pa.types.is_nested(values.type):
        values = pa.array(row_hashes([("", values)], len(values), 0, Notation()))
    return dictionary_encoded(values).indices.cast(pa.int64()).fill_null(-1).to_numpy()


def as_numbers(values: pa.Array) -> np.ndarray:
    return values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def revealing_columns(drawn: Batch, held: np.ndarray, chance: float) -> tuple[str, ...] | None:
    """The columns, if any, by which held-out rows can be matched to fitting rows that reveal their labels.

    That is so for copies of a row, for a customer's rows that share one label, and for a user's running total.
    `chance` is the least with which a row was drawn.
    """
    codes = {name: value_codes(drawn.values[name]) for name in drawn.values.schema.names}
    repeating = {name: np.count_nonzero(np.bincount(own[own >= 0]) > 1) for name, own in codes.items()}
    ids = [name for name in codes if _may_be_id(name, drawn.values[name]) and repeating[name] >= _FEWEST_GROUPS]
    numbers = [name for name in codes if is_numeric(drawn.values[name].type) and name not in ids]
    for name in ids:
        if _share_labels(codes[name], drawn.labels, held, chance):
            return (name,)
    all_but_row_ids = tuple(name for name in codes if repeating[name] > codes[name].max() / _FEWEST_GROUPS)
    if all_but_row_ids:
        whole_rows = value_codes(pa.array(group_keys(drawn, all_but_row_ids)))
        if _share_labels(whole_rows, drawn.labels, held, chance):
            return all_but_row_ids
    for name in numbers:
        if repeating[name] >= _FEWEST_GROUPS and _share_labels(codes[name], drawn.labels, held, chance):
            return (name,)
    busiest = {name: _rows_of_busy_ids(codes[name], held) for name in ids}
    for name, number in islice(product(ids, numbers), _SEARCHED_PAIRS):
        rows = busiest[name]
        if len(rows) and _is_running_total(codes[name][rows], codes[number][rows], drawn.labels[rows]):
            totals = as_numbers(drawn.values[number].take(rows))
            if _is_out_of_order(codes[name][rows], totals, held[rows]):
                return (name,)
    return None


def _may_be_id(name: str, values: pa.Array) -> bool:
    return looks_like_id(name) or not (is_numeric(values.type) or pa.types.is_temporal(values.type))


def _share_labels(codes: np.ndarray, labels: np.ndarray, held: np.ndarray, chance: float) -> bool:
    """Whether a held-out row's value hardly ever comes with another label in the fitting rows.

    That must be a surprise for some class: rows that are all of an overwhelming majority would agree anyway.
    """
    if np.count_nonzero(np.bincount(codes[codes >= 0]) > 1) < _FEWEST_GROUPS:
        return False
    fit = ~held & (codes >= 0)
    fit_rows = np.bincount(codes[fit], minlength=codes.max() + 1)
    has_match = held & (codes >= 0) & (fit_rows[codes] > 0)
    found, expected, is_surprising = 0.0, 0.0, False
    for label, class_rows in enumerate(np.bincount(labels)):
        is_own = labels == label
        matched = codes[has_match & is_own]
        other_share = 1 - class_rows / len(labels)
        found += np.sum(np.bincount(codes[fit & ~is_own], minlength=len(fit_rows))[matched] / fit_rows[matched])
        expected += other_share * len(matched)
        is_common = len(matched) > _RARELY * chance * np.count_nonzero(held & is_own)
        is_enough = other_share > _RARELY and other_share * len(np.unique(matched)) > FEWEST_EXPECTED
        is_surprising |= bool(is_common and is_enough)
    return bool(is_surprising and found < _RARELY * expected)


def _rows_of_busy_ids(codes: np.ndarray, held: np.ndarray) -> np.ndarray:
    """The rows of some ids that lie on both sides. An id that alone fills a tenth of the search may mean "unknown"."""
    sizes, held_sizes = np.bincount(codes + 1), np.bincount(codes + 1, held)
    is_useful = (held_sizes > 0) & (held_sizes < sizes) & (sizes < _RARELY * _SEARCHED_ROWS)
    is_useful[0] = False
    busiest = np.flatnonzero(is_useful)[np.argsort(-sizes[is_useful], kind="stable")]
    busiest = busiest[sizes[busiest].cumsum() <= _SEARCHED_ROWS]
    return np.flatnonzero(np.isin(codes + 1, busiest))


def _is_running_total(ids: np.ndarray, values: np.ndarray, labels: np.ndarray) -> bool:
    """Such a total moves after each row of some class. So those rows never share a value, where the others often do."""
    ids = np.unique(ids, return_inverse=True)[1]
    cells = np.unique(ids * (values.max() + 2) + values + 1, return_inverse=True)[1]
    is_first = labels == 0
    members, alike = [], []
    for side in (is_first, ~is_first):
        rows = np.bincount(ids[side], minlength=ids.max() + 1)
        fellows = np.bincount(cells[side], minlength=cells.max() + 1)[cells[side]] - 1
        members.append(np.maximum(rows - 1, 0))
        alike.append(np.bincount(ids[side], fellows, len(rows)) / np.maximum(rows * (rows - 1), 1))
    for own, other in ((0, 1), (1, 0)):
        found, expected = alike[own] @ members[own], alike[other] @ members[own]
        if expected > FEWEST_EXPECTED and found < _RARELY / 2 * expected:
            return True
    return False


def _is_out_of_order(ids: np.ndarray, totals: np.ndarray, held: np.ndarray) -> bool:
    """Whether held-out totals lie between the fitting ones of their id, so that some fitting rows came later."""
    lowest, highest = np.full((2, ids.max() + 1), np.nan)
    np.fmin.at(lowest, ids[~held], totals[~held])
    np.fmax.at(highest, ids[~held], totals[~held])
    return bool(np.mean(((lowest[ids] < totals) & (totals < highest[ids]))[held]) > _RARELY)


def is_summed_log(drawn: Batch, features: tuple[str, ...], chances: np.ndarray) -> bool:
    """Whether weights count identical rows, as after a GROUP BY, rather than say how much a row matters.

    Then they are whole numbers that vary, and the same values come once with each label. `chances` are by class.
    """
    labels, weights = drawn.labels, drawn.weights
    classes = np.unique(labels)
    if (weights != np.rint(weights)).any() or all(np.ptp(weights[labels == each]) == 0 for each in classes):
        return False
    groups = value_codes(pa.array(group_keys(drawn, features)))
    is_rarest = labels == min(classes, key=lambda each: weights[labels == each].sum())
    own, others = np.bincount(groups, is_rarest)[groups], np.bincount(groups, ~is_rarest)[groups]
    is_paired = (others > 0) & (others < len(classes) * own)
    return bool(np.average(is_paired[is_rarest], weights=weights[is_rarest]) > chances.min() / 2)
