"""A model that goes on learning: the posterior, with all that it must remember of the rows."""

from dataclasses import replace

import numpy as np

from gbdtlr_spark.learning.labelled import Labelled
from gbdtlr_spark.learning.plan import ALL_NEW, Plan, Survey
from gbdtlr_spark.learning.posterior import Posterior
from gbdtlr_spark.learning.witnesses import RowHasher
from gbdtlr_spark.linear.objective import INTERCEPT
from gbdtlr_spark.model.learning_state import LearningState
from gbdtlr_spark.model.value import Model
from gbdtlr_spark.values.columns import name_key
from gbdtlr_spark.values.rows import Rows

_LEAST_CAPACITY = 200_000  # hashed weights
_SHORTEST_PERIOD = 1_000  # rows
_KEPT_SHARE = 0.9  # of the capacity, so that eviction, which looks at every weight, is rare


class OnlineModel:
    def __init__(self, stored: Model) -> None:
        """The model's own `refresh` settings apply."""
        named = stored.settings.get("data", {}).get("time_column")
        if named and name_key(named) != name_key(stored.learning.time_column or ""):  # the clock starts afresh
            stored = replace(stored, learning=LearningState(named, row_weight=stored.learning.row_weight))
        self.stored, self.posterior = stored, Posterior(stored)
        self.trained = self.posterior.model  # it reads the training-only columns
        self.hasher = RowHasher(self.trained)
        settings = stored.settings.get("refresh", {})
        self._skips_learned = settings.get("skip_learned", True)
        if "memory" in settings:
            self.posterior.rates[:] = -np.log(max(settings["memory"], 1e-300))
            stored = replace(stored, learning=replace(stored.learning, damping=LearningState.damping))
        usual = stored.learning.capacity or max(2 * self.posterior.hashed_count, _LEAST_CAPACITY)
        self._capacity = settings.get("max_weights", usual)
        # Where no rows were held out: at a rate of 20%, the intercept's precision is about 15% of the rows.
        guess = float(stored.weights.precision[:1].sum()) / stored.learning.row_weight
        period_rows = stored.learning.period_rows or max(guess, _SHORTEST_PERIOD)
        self.state = replace(stored.learning, capacity=usual, period_rows=period_rows)

    def margins(self, rows: Rows) -> np.ndarray:
        """By the weights as they are now, for rows that have their training-only columns."""
        return self.posterior.margins(self.trained.layout.matrix(rows))

    def plan(self, examples: Labelled) -> Plan:
        seen_until = None if self._skips_learned else ALL_NEW
        return Plan.of(self.state, Survey.of(examples, self.state, self.hasher), seen_until)

    def learn(self, examples: Labelled, plan: Plan, rows: int) -> int:
        """Learn what `plan.to_learn` gave, in this process. `rows` of them are new. Returns the passes."""
        passes = 0
        for step in plan.steps(rows):
            some = step.of(examples)
            self.posterior.wait(step.periods)
            passes += self.posterior.learn_matrix(
                self.trained.layout.matrix(some.rows), some.labels, some.weights, step.shock
            )
        self.finish(plan, rows)
        return passes

    def finish(self, plan: Plan, rows: int) -> None:
        """Once the posterior has taken the plan's steps."""
        self.state = plan.after(rows)
        if self.posterior.hashed_count > self._capacity:
            self.posterior.evict(int(_KEPT_SHARE * self._capacity))

    def model(self) -> Model:
        """The model as it is now, ready to be stored or to score."""
        weights, fields = self.posterior.weights()
        if self.stored.intercept_shift:
            weights.coefficients[INTERCEPT] += self.stored.intercept_shift
        state = replace(self.state, damping=self.stored.learning.damping, **fields)  # type: ignore[arg-type]
        return replace(self.stored, weights=weights, learning=state)
