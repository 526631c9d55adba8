"""The columns that the user has shaped: monotone ones, and those for training only."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from gbdtlr_spark.errors import UserError, listing
from gbdtlr_spark.features.encoder import Encoder
from gbdtlr_spark.holdout.sample import Sample
from gbdtlr_spark.holdout.selector import Examples
from gbdtlr_spark.model.training_only import blanked, withheld
from gbdtlr_spark.model.value import Model
from gbdtlr_spark.values.columns import match_names

if TYPE_CHECKING:
    from gbdtlr_spark.settings.config import Config


@dataclass(frozen=True)
class Shaping:
    """The names are the model's own."""

    increasing: tuple[str, ...]
    decreasing: tuple[str, ...]
    training_only: tuple[str, ...]

    @classmethod
    def of(cls, sample: Sample, config: "Config") -> "Shaping":
        kinds = {column.name: column.kind for column in sample.columns}

        def named(key: str, allowed: tuple[str, ...], cure: str) -> tuple[str, ...]:
            wanted = dict.fromkeys(getattr(config.data, key))
            names = match_names(wanted, list(kinds), f"data.{key} names, and which must be a feature")
            for name in names:
                if kinds[name] not in allowed:
                    raise UserError(f"data.{key} names {name!r}, which is read as a {kinds[name]}. {cure}")
            return tuple(names)

        numbers, cure = ("number", "boolean"), "Only a number can be monotone: if it is one, list it in data.numeric."
        shaping = cls(
            named("increasing", numbers, cure),
            named("decreasing", numbers, cure),
            named("training_only", (*numbers, "category"), "Make a number or a category of it first."),
        )
        if both := sorted(set(shaping.increasing) & set(shaping.decreasing)):
            raise UserError(f"{listing(both)} is in both data.increasing and data.decreasing. Take it out of one.")
        if sample.classes > 2 and (shaping.increasing or shaping.decreasing):
            raise UserError(
                f"data.increasing and data.decreasing need two classes, but the label has {sample.classes}. Remove "
                "those settings."
            )
        if len(shaping.training_only) == len(kinds):
            raise UserError("data.training_only names every feature, which leaves none to score by. Take some out.")
        return shaping

    def may_be_crossed(self, encoder: Encoder, fields: Iterable[int]) -> list[int]:
        """Those of the fields that crosses and target statistics may use."""
        shaped = {*self.increasing, *self.decreasing, *self.training_only}
        return [field for field in fields if encoder.fields[field].column.name not in shaped]

    def hidden_from_trees(self, encoder: Encoder) -> list[int]:
        """The tree inputs of the training-only columns."""
        return [at for at, sources in enumerate(encoder.tree_inputs) if sources[0].column.name in self.training_only]

    def for_scoring(self, model: Model, learned: Examples) -> Model:
        """Without the training-only columns. `learned` stands for the rows whose mean probability is to be kept."""
        if not self.training_only:
            return model
        unknown = blanked(learned.rows, replace(model.layout.encoder, training_only=self.training_only))
        return withheld(model, self.training_only, learned.rows, unknown, learned.observations.true_weights)
