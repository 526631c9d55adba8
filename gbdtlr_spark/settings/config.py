"""All settings together, and how a file and `--set` arguments become them."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import tomli
from pydantic import Field, ValidationError
from pydantic.fields import FieldInfo

from gbdtlr_spark.errors import UserError, suggestion
from gbdtlr_spark.settings.learning import Refresh, Stream
from gbdtlr_spark.settings.pipeline import Pipeline
from gbdtlr_spark.settings.reading import Input, Window
from gbdtlr_spark.settings.section import Section
from gbdtlr_spark.settings.training import Data, Features, Linear, Sampling, Trees


class Config(Section):
    seed: int = Field(
        0, ge=0, lt=2**31, description="The random seed of the sample, the validation split and the trees."
    )
    output: str | None = Field(None, description="Where the model goes; `--output` overrides it.")
    input: Input = Input()
    window: Window = Window()
    data: Data = Data()
    features: Features = Features()
    trees: Trees = Trees()
    linear: Linear = Linear()
    sampling: Sampling = Sampling()
    refresh: Refresh = Refresh()
    stream: Stream = Stream()
    pipeline: Pipeline = Pipeline()
    spark: dict[str, str | bool] = Field(
        {}, description="Spark properties; those given to spark-submit take precedence."
    )

    def updated(self, changes: Mapping[str, Any]) -> "Config":
        """A copy with some dotted keys, such as `trees.count`, changed."""
        values = self.model_dump(exclude_defaults=True)
        for key, value in changes.items():
            *sections, name = key.split(".", 1 if key.startswith("spark.") else 2)
            section = values
            for part in sections:
                section = section.setdefault(part, {})
                if not isinstance(section, dict):
                    raise UserError(f"Unknown setting {key!r}: {part!r} takes a value, and has no keys.")
            section[key if sections == ["spark"] else name] = value
        return parse_config(values)

    def remembered(self) -> dict[str, Any]:
        """The settings stored with a model: not this run's paths, nor Spark properties, which may hold secrets."""
        left_out: dict[str, Any] = {
            "spark": True,
            "pipeline": True,
            "stream": True,
            "output": True,
            "input": {"path", "validation"},
            "data": {"validation_column"},
        }
        return self.model_dump(mode="json", exclude_defaults=True, exclude=left_out)


def load_config(path: str | Path | None) -> Config:
    """Read a TOML file on the driver's own disk. No path gives the defaults."""
    if path is None:
        return Config()
    try:
        return parse_config(tomli.loads(Path(path).read_text(encoding="utf-8-sig")))
    except (OSError, UnicodeError, tomli.TOMLDecodeError) as error:
        raise UserError(f"Cannot read the config {str(path)!r}: {error}. It must be a UTF-8 TOML file.") from None


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """Read `KEY=VALUE` arguments. A value is TOML if it is a list, a table or quoted, and otherwise text."""
    changes = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals:
            raise UserError(f"--set takes KEY=VALUE, for example trees.count=50, but got {assignment!r}.")
        value: Any = text
        if text.strip().startswith(("[", "{", '"', "'")):
            try:
                value = tomli.loads(f"value = {text}")["value"]
            except tomli.TOMLDecodeError:
                value = text
        changes[key.strip()] = value
    return changes


def parse_config(values: Mapping[str, Any]) -> Config:
    """Check nested values, and report all their problems at once."""
    try:
        return Config.model_validate(values)
    except ValidationError as error:
        known = dict(described_keys())
        problems: dict[str, str] = {}
        for problem in error.errors():
            parts = [str(part) for part in problem["loc"]]
            prefixes = (".".join(parts[:n]) for n in range(1, len(parts)))
            key = next((prefix for prefix in prefixes if prefix in known), ".".join(parts))
            if problem["type"] == "extra_forbidden":
                if isinstance(problem["input"], dict) and problem["input"]:
                    key += f".{next(iter(problem['input']))}"
                problems[key] = f"Unknown setting {key!r}.{suggestion(key, known)} See docs/config.md."
            elif key in problems:
                problems[key] += problem["msg"].replace("Input should be", ", or")
            else:
                advice = problem["msg"].replace("Input should", "it should").removeprefix("Value error, ")
                problems[key] = f"Setting {key} is {problem['input']!r}, but {advice}"
        raise UserError("\n".join(problems.values())) from None


def described_keys(section: type[Section] = Config, prefix: str = "") -> Iterator[tuple[str, FieldInfo]]:
    """Every dotted key, with its default and description."""
    for name, field in section.model_fields.items():
        if isinstance(field.default, Section):
            yield from described_keys(type(field.default), f"{prefix}{name}.")
        else:
            yield prefix + name, field
