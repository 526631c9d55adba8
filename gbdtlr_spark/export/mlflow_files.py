"""A model in MLflow's pyfunc flavor. It holds the model folder and the code that scores it, and no pickle."""

import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib import metadata, resources
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import mlflow.pyfunc
from mlflow.models import ModelSignature
from mlflow.types.schema import AnyType, Array, ColSpec, DataType, Schema
from mlflow.version import VERSION

from gbdtlr_spark.model.value import Model
from gbdtlr_spark.serving.loading import StoredModel
from gbdtlr_spark.storage.format import model_from_files
from gbdtlr_spark.values.columns import Column

_PACKAGE = "gbdtlr_spark"
_LIBRARIES = ("numpy", "scipy", "pyarrow", "numba", "pandas")
_LABEL_TYPES = {bool: DataType.boolean, int: DataType.long, float: DataType.double, str: DataType.string}


def files_of(stored: StoredModel) -> dict[str, bytes]:
    with flavor_arguments(stored) as arguments, TemporaryDirectory() as scratch:
        mlflow.pyfunc.save_model(folder := Path(scratch, "model"), **arguments)
        return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@contextmanager
def flavor_arguments(stored: StoredModel) -> Iterator[dict[str, Any]]:
    """For `save_model` and `log_model`. The code is copied, since to require the package would install Spark."""
    with TemporaryDirectory() as scratch, warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*input example was not provided")  # a model keeps no rows
        yield {
            "loader_module": f"{_PACKAGE}.export.pyfunc",
            "data_path": _written(Path(scratch, "model"), stored.files),
            "code_paths": [_written(Path(scratch, _PACKAGE), dict(_sources(resources.files(_PACKAGE))))],
            "signature": _signature(model_from_files(stored.files)),
            "pip_requirements": [f"mlflow-skinny=={VERSION}", *(f"{x}=={metadata.version(x)}" for x in _LIBRARIES)],
            "metadata": {"version": stored.version},
        }


def _signature(model: Model) -> ModelSignature:
    inputs = _inputs(model.converter.needed)
    probability = DataType.double if model.outputs == 1 else Array(DataType.double)
    outputs = [ColSpec(probability, "probability"), ColSpec(_LABEL_TYPES[type(model.labels.classes[0])], "prediction")]
    return ModelSignature(Schema([*inputs]), Schema([*outputs]))


def _inputs(columns: Sequence[Column]) -> list[ColSpec]:
    """MLflow refuses integers for a double, and nulls for an integer, so nearly all types are left open.

    The exception is text in which `01` is not `1`: pandas would take it for numbers in a CSV. A struct may come whole
    or field by field, so neither form is required.
    """
    inputs, structs = {}, {}
    for column in columns:
        is_text = column.kind == "category" and column.normalization and "number" not in column.normalization
        inputs[column.name] = ColSpec(DataType.string if is_text else AnyType(), column.name, "." not in column.name)
        for dot in re.finditer(r"(?<=.)\.", column.name):
            structs[column.name[: dot.start()]] = ColSpec(AnyType(), column.name[: dot.start()], required=False)
    return [*inputs.values(), *(spec for name, spec in structs.items() if name not in inputs)]


def _sources(folder: Any, prefix: str = "") -> Iterator[tuple[str, bytes]]:
    """The package may be in a zip file, as under spark-submit."""
    for entry in folder.iterdir():
        if entry.is_dir():
            yield from _sources(entry, f"{prefix}{entry.name}/")
        elif not entry.name.endswith(".pyc"):
            yield prefix + entry.name, entry.read_bytes()


def _written(folder: Path, files: Mapping[str, bytes]) -> str:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return str(folder)
