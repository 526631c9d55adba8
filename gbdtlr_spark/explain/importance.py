"""What a whole model has learned, measured on sample rows: column importances, and the largest effects."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from heapq import nlargest
from typing import Any

import numpy as np
import pyarrow as pa

from gbdtlr_spark.errors import shortened
from gbdtlr_spark.explain.effects import Effects, affordable_rows, spread_out
from gbdtlr_spark.explain.rule_text import MIN_ROWS, LeafPaths, Rule, RuleWriter
from gbdtlr_spark.features.hashing import mixed
from gbdtlr_spark.model.value import Model
from gbdtlr_spark.values.rows import Rows

MAX_LISTED = 20

_MAX_BRIEF_LEVELS = 4
_MAX_PER_TERM = 3  # a term is a tree, a numeric feature, an id or a cross; none may fill a list


@dataclass(frozen=True)
class _Candidate:
    """One leaf, bin, or value of an id or a cross."""

    score: float
    term: int  # numeric features, then trees, then ids and crosses
    row: int  # an example row
    effects: np.ndarray  # by output


def find_insights(
    model: Model, converted: Sequence[pa.Array], rows: Rows, labels: np.ndarray, weights: np.ndarray
) -> dict[str, Any]:
    """`converted` holds the columns of `rows`. With `weights`, they represent all training rows."""
    chosen = spread_out(len(rows), affordable_rows(model))
    measured = _Importance(
        model, [each.take(chosen) for each in converted], rows[chosen], labels[chosen], weights[chosen]
    )
    numbers, trees = len(model.layout.bin_starts), len(model.layout.forest)
    return {
        "rows": len(chosen),
        "importance": measured.importance(),
        "rules": measured.largest_effects(range(numbers, numbers + trees)),
        "values": measured.largest_effects([*range(numbers), *range(numbers + trees, model.layout.ones_per_row - 1)]),
    }


def _common_levels(codes: np.ndarray) -> np.ndarray:
    counts = np.bincount(codes)
    return np.argsort(-counts, kind="stable")[: np.count_nonzero(counts >= MIN_ROWS)]


class _Importance:
    def __init__(
        self, model: Model, converted: Sequence[pa.Array], rows: Rows, labels: np.ndarray, weights: np.ndarray
    ) -> None:
        self.model, self.labels, self.weights = model, labels, weights / weights.sum()
        self.effects = Effects(model)
        self.active = active = self.effects.active_features(rows)
        encoder = model.layout.encoder
        self.fields = encoder.field_keys(rows, active.bins)
        self.single = encoder.single
        paths, common = LeafPaths(model.layout), dict(enumerate(map(_common_levels, active.levels), len(active.bins)))
        self.full, self.brief = (RuleWriter(paths, rows, converted, common, most) for most in (None, _MAX_BRIEF_LEVELS))
        self.dense = self._merged_rules()

    def _merged_rules(self) -> np.ndarray:
        """The effects of bins and leaves. Of leaves that hold the very same rows, the first gets the sum."""
        dense, first = self.effects.dense.copy(), self.model.layout.first_leaf
        row_hashes, signatures = np.random.default_rng(0).random(len(self.labels)), np.zeros(len(dense))
        for indices in self.active.dense[len(self.active.bins) :]:
            signatures += np.bincount(indices, row_hashes, len(dense))
        _, firsts, duplicates = np.unique(signatures[first:], return_index=True, return_inverse=True)
        dense[first:] = 0.0
        np.add.at(dense, first + firsts[duplicates], self.effects.dense[first:])
        return dense

    def importance(self) -> list[dict[str, Any]]:
        """Each column's mean absolute contribution to the log-odds, after centring."""
        importances = np.zeros(len(self.model.columns))
        for output in range(self.model.outputs):
            contributions = self.effects.by_column(self.active, output)
            contributions -= (contributions @ self.weights)[:, None]
            importances += np.abs(contributions, out=contributions) @ self.weights / self.model.outputs
        order = np.argsort(-importances, kind="stable")
        names = [shortened(column.name) for column in self.model.columns]
        return [{"column": names[index], "effect": float(importances[index])} for index in order]

    def largest_effects(self, terms: Iterable[int]) -> list[dict[str, Any]]:
        """Ranked by effect × √support."""
        candidates = (candidate for term in terms for candidate in self._candidates(term))
        return [self._described(each) for each in nlargest(MAX_LISTED, candidates, key=lambda each: each.score)]

    def _groups(self, term: int) -> np.ndarray:
        """A group code for each row, equal where the term's value is. Values that share a hash bucket stay apart."""
        dense = self.active.dense
        if term < len(dense):
            return dense[term] - dense[term].min()
        keys = mixed(self.fields, self.model.layout.encoder.hashed.fields[self.single[term - len(dense)]][None])[0]
        return pa.array(keys).dictionary_encode().indices.to_numpy()

    def _candidates(self, term: int) -> Iterator[_Candidate]:
        groups, feature = self._groups(term), term - len(self.active.dense)
        counts = np.bincount(groups)
        common = np.flatnonzero((counts >= MIN_ROWS) & (counts < len(groups)))
        examples = np.zeros(len(counts), np.intp)
        examples[groups] = np.arange(len(groups))
        rows = examples[common]
        if feature < 0:
            effects = self.dense[self.active.dense[term, rows]]
        else:
            effects = self.effects.hashed(self.single[feature], self.active.ranks[feature, rows])
        scores = np.abs(effects).max(axis=1) * np.sqrt(np.bincount(groups, self.weights)[common])
        for index in np.argsort(-scores, kind="stable")[:_MAX_PER_TERM]:
            if scores[index] > 0:
                yield _Candidate(float(scores[index]), term, int(rows[index]), effects[index])

    def _rule(self, writer: RuleWriter, term: int, row: int) -> Rule:
        bins, dense = self.active.bins[:, row], self.active.dense[:, row]
        if term < len(bins):
            return writer.bin(term, int(bins[term]))
        if term < len(dense):
            return writer.leaf(dense[term] - self.model.layout.first_leaf)
        return writer.hashed(self.single[term - len(dense)], row, bins)

    def _described(self, candidate: _Candidate) -> dict[str, Any]:
        term, row = candidate.term, candidate.row
        output = int(np.abs(candidate.effects).argmax())
        class_index, groups = 1 if self.model.outputs == 1 else output, self._groups(term)
        meets = groups == groups[row]
        support = float(self.weights[meets].sum())
        return {
            "text": str(self._rule(self.full, term, row)),
            "brief": self._rule(self.brief, term, row).conditions,
            "class": shortened(self.model.labels.texts[class_index]),
            "effect": float(candidate.effects[output]),
            "rows": int(meets.sum()),
            "support": support,
            "rate": float(self.weights[meets & (self.labels == class_index)].sum() / support),
        }
