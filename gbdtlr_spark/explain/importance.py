"""What a whole model has learned, measured on sample rows: column importances and curves, and the largest effects."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from heapq import nsmallest
from typing import Any

import numpy as np
import pyarrow as pa

from gbdtlr_spark.errors import shortened
from gbdtlr_spark.explain.curves import curve_of, is_telling
from gbdtlr_spark.explain.effects import Effects, affordable_rows, spread_out
from gbdtlr_spark.explain.rule_text import MIN_ROWS, LeafPaths, Rule, RuleWriter
from gbdtlr_spark.features.hashing import mixed
from gbdtlr_spark.model.predictor import Predictor
from gbdtlr_spark.model.value import Model
from gbdtlr_spark.values.rows import Rows

MOST_RULES, MOST_VALUES = 100, 1_000

_MOST_CURVES = 9
_SLIGHT = 0.05  # of the first column's importance: a column with less gets no curve
_MAX_BRIEF_LEVELS = 4
_FIRST_PER_TERM = 3  # a term is a tree, a numeric feature, an id or a cross; none may fill the head of a list


@dataclass(frozen=True)
class _Candidate:
    """One leaf, bin, or value of an id or a cross."""

    is_later: bool  # than its term's first few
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
    numbers, trees = len(measured.active.bins), len(measured.active.leaves)
    values = [*range(numbers), *range(numbers + trees, numbers + trees + len(measured.single))]
    return {
        "rows": len(chosen),
        "importance": measured.importance(),
        "curves": measured.curves(),
        "rules": measured.largest_effects(range(numbers, numbers + trees), MOST_RULES),
        "values": measured.largest_effects(values, MOST_VALUES),
    }


def _common_levels(codes: np.ndarray) -> np.ndarray:
    counts = np.bincount(codes)
    return np.argsort(-counts, kind="stable")[: np.count_nonzero(counts >= MIN_ROWS)]


class _Importance:
    def __init__(
        self, model: Model, converted: Sequence[pa.Array], rows: Rows, labels: np.ndarray, weights: np.ndarray
    ) -> None:
        self.model, self.converted, self.rows = model, converted, rows
        self.labels, self.weights = labels, weights / weights.sum()
        self.effects = Effects(model, Predictor(model))
        self.active = active = self.effects.predictor.active_features(rows)
        self.indices = self.effects.dense_indices(active)
        encoder = model.layout.encoder
        self.fields = encoder.field_keys(rows, active.bins)
        self.single = self.effects.single
        levels = active.tree_inputs[len(active.bins) :][: len(encoder.levels.categories)]
        paths, common = LeafPaths(model.layout), dict(enumerate(map(_common_levels, levels), len(active.bins)))
        self.full, self.brief = (RuleWriter(paths, rows, converted, common, most) for most in (None, _MAX_BRIEF_LEVELS))
        self.dense = self._merged_rules()
        self.by_output = np.array([np.abs(self._by_column(output)) @ self.weights for output in range(model.outputs)])
        self.importances = self.by_output.mean(axis=0)
        self.ranked = np.argsort(-self.importances, kind="stable").tolist()

    def _merged_rules(self) -> np.ndarray:
        """The effects of bins and leaves. Of leaves that hold the very same rows, the first gets the sum."""
        dense, first = self.effects.dense.copy(), self.model.layout.first_leaf
        row_hashes, signatures = np.random.default_rng(0).random(len(self.labels)), np.zeros(len(dense))
        for indices in self.indices[len(self.active.bins) :]:
            sums = np.bincount(indices - indices.min(), row_hashes)
            signatures[indices.min() :][: len(sums)] = sums
        _, firsts, duplicates = np.unique(signatures[first:], return_index=True, return_inverse=True)
        dense[first:] = 0.0
        np.add.at(dense, first + firsts[duplicates], self.effects.dense[first:])
        return dense

    def _by_column(self, output: int) -> np.ndarray:
        """(columns, rows): each contribution to the log-odds, less its column's mean."""
        contributions = self.effects.by_column(self.active, output)
        contributions -= (contributions @ self.weights)[:, None]
        return contributions

    def importance(self) -> list[dict[str, Any]]:
        """Each column's mean absolute contribution."""
        names = [shortened(column.name) for column in self.model.columns]
        return [{"column": names[place], "effect": float(self.importances[place])} for place in self.ranked]

    def curves(self) -> list[dict[str, Any]]:
        """For the most important columns. With more than two classes, each is for the class that it moves most."""
        least = _SLIGHT * self.importances.max()
        outputs = {
            at: int(self.by_output[:, at].argmax()) for at in self.ranked[:_MOST_CURVES] if self.importances[at] > least
        }
        curves = {}
        for output in set(outputs.values()):
            contributions = self._by_column(output)
            for place in (place for place in outputs if outputs[place] == output):
                column, converted = self.model.columns[place], self.converted[place]
                curve = curve_of(
                    self.model.layout.encoder, column, converted, self.rows, contributions[place], self.weights
                )
                curves[place] = curve | {"class": shortened(self.model.labels.texts[self._class_of(output)])}
        return [curves[place] for place in outputs if is_telling(curves[place])]

    def largest_effects(self, terms: Iterable[int], most: int) -> list[dict[str, Any]]:
        """Ranked by effect × √support, with each term's first few before the others."""
        candidates = (candidate for term in terms for candidate in self._candidates(term))
        chosen = nsmallest(most, candidates, key=lambda each: (each.is_later, -each.score))
        groups = {term: self._groups(term) for term in {each.term for each in chosen}}
        return [self._described(each, groups[each.term]) for each in chosen]

    def _class_of(self, output: int) -> int:
        return 1 if self.model.outputs == 1 else output

    def _groups(self, term: int) -> np.ndarray:
        """A group code for each row, equal where the term's value is. Values that share a hash bucket stay apart."""
        dense = self.indices
        if term < len(dense):
            return dense[term] - dense[term].min()
        keys = mixed(self.fields, self.model.layout.encoder.hashed.fields[self.single[term - len(dense)]][None])[0]
        return pa.array(keys).dictionary_encode().indices.to_numpy()

    def _candidates(self, term: int) -> Iterator[_Candidate]:
        groups, feature = self._groups(term), term - len(self.indices)
        counts = np.bincount(groups)
        common = np.flatnonzero((counts >= MIN_ROWS) & (counts < len(groups)))
        examples = np.zeros(len(counts), np.intp)
        examples[groups] = np.arange(len(groups))
        rows = examples[common]
        if feature < 0:
            effects = self.dense[self.indices[term, rows]]
        else:
            effects = self.effects.hashed(self.single[feature], self.active.places[feature, rows])
        scores = np.abs(effects).max(axis=1) * np.sqrt(np.bincount(groups, self.weights)[common])
        ranked = np.argsort(-scores, kind="stable")[: np.count_nonzero(scores)]
        for rank, index in enumerate(ranked[:MOST_VALUES].tolist()):
            yield _Candidate(rank >= _FIRST_PER_TERM, float(scores[index]), term, int(rows[index]), effects[index])

    def _rule(self, writer: RuleWriter, term: int, row: int) -> Rule:
        bins, dense = self.active.bins[:, row], self.indices[:, row]
        if term < len(bins):
            return writer.bin(term, int(bins[term]))
        if term < len(dense):
            return writer.leaf(int(dense[term]) - self.model.layout.first_leaf)
        return writer.hashed(self.single[term - len(dense)], row, bins)

    def _described(self, candidate: _Candidate, groups: np.ndarray) -> dict[str, Any]:
        term, row = candidate.term, candidate.row
        output = int(np.abs(candidate.effects).argmax())
        meeting = np.flatnonzero(groups == groups[row])
        support = float(self.weights[meeting].sum())
        rule = self._rule(self.full, term, row)
        has_sets = len(self.active.bins) <= term < len(self.indices)
        return {
            "text": str(rule),
            "brief": (self._rule(self.brief, term, row) if has_sets else rule).conditions,
            "class": shortened(self.model.labels.texts[self._class_of(output)]),
            "effect": float(candidate.effects[output]),
            "rows": len(meeting),
            "support": support,
            "rate": float(self.weights[meeting] @ (self.labels[meeting] == self._class_of(output)) / support),
        }
