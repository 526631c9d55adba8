"""The groups of values in a model's `Distributions`, in words."""

from itertools import pairwise

import numpy as np
from scipy.special import expit

from gbdtlr_spark.errors import shortened
from gbdtlr_spark.model.distributions import GROUPS, ID_GROUPS
from gbdtlr_spark.model.value import Model
from gbdtlr_spark.values.keys import MISSING_KEY


def group_names(model: Model, line: int) -> list[str]:
    """One for each group that a row can fall in."""
    reference, encoder = model.distributions, model.layout.encoder
    category = line - len(encoder.numbers)
    if category < 0:
        is_flag = encoder.numbers[line].column.kind == "boolean" and reference.edges[line, 0] == 0.5
        names = ["false", "true"] if is_flag else _ranges(reference.edges[line])
    elif category == len(encoder.categories):
        names = _scores(model)
    elif reference.is_id[category]:
        names = [f"hash group {group + 1} of {ID_GROUPS}" for group in range(ID_GROUPS)]
    else:
        count = np.count_nonzero(reference.levels[category] != MISSING_KEY)
        names = ["(other)", *map(shortened, reference.values[encoder.categories[category].column.name][:count])]
    return ["(missing)", *names]


def _scores(model: Model) -> list[str]:
    if model.outputs == 1:
        edges = model.distributions.edges[-1]
        return _ranges(expit(edges[np.isfinite(edges)]))
    names = list(map(shortened, model.labels.texts))
    return names if len(names) < GROUPS else [*names[: GROUPS - 2], "(other)"]


def _ranges(edges: np.ndarray) -> list[str]:
    """With as few digits as keep the edges apart."""
    edges = edges[np.isfinite(edges)]
    if not len(edges):
        return ["(present)"]
    for digits in range(4, 18):
        ends = [f"{float(f'{edge:.{digits}g}'):.15g}" for edge in edges]
        if len(set(ends)) == len(ends):
            break
    return [f"<= {ends[0]}", *(f"{low} to {high}" for low, high in pairwise(ends)), f"> {ends[-1]}"]
