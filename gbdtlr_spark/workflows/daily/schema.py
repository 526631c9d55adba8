"""A table whose columns change upstream: which of them new trees may use, and in what roles."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date

from pyspark.sql import types as T

from gbdtlr_spark.model.training_only import as_trained
from gbdtlr_spark.model.value import Model
from gbdtlr_spark.readers import Table
from gbdtlr_spark.readers.health import Health
from gbdtlr_spark.settings.config import Config, parse_config
from gbdtlr_spark.values.columns import Column, find_names, looks_like_id


def before_arrival(health: Mapping[date, Health], known: Sequence[Column]) -> dict[date, Health]:
    """A column that the model does not know is not missing before its first value: it is not there yet."""
    names = list(next(iter(health.values())).missing_shares) if health else []
    arrived, days = set(find_names([column.name for column in known], names).values()), {}
    for day, each in health.items():
        arrived |= {name for name, share in each.missing_shares.items() if share < 1}
        days[day] = replace(each, missing_shares={n: share for n, share in each.missing_shares.items() if n in arrived})
    return days


def without_unused(usual: Health, model: Model) -> Health:
    """A column that the model does not read may go missing, and so may the times of conversions yet to come."""
    late = filter(None, [parse_config(model.settings).data.conversion_time_column])
    unused = find_names([*as_trained(model).converter.unused, *late], list(usual.missing_shares)).values()
    return replace(usual, missing_shares={n: share for n, share in usual.missing_shares.items() if n not in unused})


def too_new(health: Mapping[date, Health], first_day: date) -> list[str]:
    """The columns that arrived after that day. Trees would take their absence for a fact about the rows."""
    return [name for name in health[max(health)].missing_shares if name not in health[first_day].missing_shares]


def with_known_roles(config: Config, table: Table, known: Sequence[Column]) -> Config:
    """A quantity that now comes as text stays a quantity, and a code that now comes as a number stays a code."""
    data, names = config.data, find_names([column.name for column in known], table.columns)
    settled = set(find_names([*data.numeric, *data.categorical, *data.lists, *data.exclude], table.columns).values())
    kinds = {names[each.name]: each.kind for each in known if each.name in names and names[each.name] not in settled}
    numeric = [name for name in kinds if kinds[name] == "number" and isinstance(table.types[name], T.StringType)]
    codes = [name for name in kinds if kinds[name] == "category" and isinstance(table.types[name], T.NumericType)]
    categorical = [name for name in codes if not looks_like_id(name)]
    return config.updated(
        {"data.numeric": [*data.numeric, *numeric], "data.categorical": [*data.categorical, *categorical]}
    )


def rules_broken(model: Model, config: Config) -> list[str]:
    """The settings that now forbid what the model does. A leaky model would win at every gate, so it is no rival."""
    trained, used = parse_config(model.settings).data, [column.name for column in as_trained(model).converter.needed]
    rules = ("exclude", "increasing", "decreasing", "training_only")
    new = {rule: set(getattr(config.data, rule)) - set(getattr(trained, rule)) for rule in rules}
    return [f"data.{rule}" for rule, names in new.items() if find_names(names, used)]
