"""A model as two files: `model.json` for what people read, and `arrays.npz` for the rest. No pickle."""

import io
import json
from collections.abc import Mapping
from dataclasses import asdict, astuple, fields
from typing import Any
from zipfile import BadZipFile

import numpy as np
import pyarrow as pa

from gbdtlr_spark.errors import UserError
from gbdtlr_spark.features.bins import Bins, FineBins, Levels
from gbdtlr_spark.features.encoder import Encoder
from gbdtlr_spark.features.hashing import HashedFeatures
from gbdtlr_spark.features.statistics import OF_LABEL, TargetStatistics
from gbdtlr_spark.model.checks import inconsistency
from gbdtlr_spark.model.distributions import Distributions
from gbdtlr_spark.model.labels import Labels
from gbdtlr_spark.model.layout import Layout
from gbdtlr_spark.model.learning_state import LearningState
from gbdtlr_spark.model.regularization import Regularization
from gbdtlr_spark.model.value import Model, Weights
from gbdtlr_spark.trees.forest import Forest
from gbdtlr_spark.values.columns import Column, find_names
from gbdtlr_spark.values.keys import text_keys
from gbdtlr_spark.values.notation import Notation

FORMAT = 3
DESCRIPTION, ARRAYS = "model.json", "arrays.npz"

_STRENGTHS = ("numbers", "smoothness", "hashed", "leaves", "trust", "l1")  # the fields of `Regularization`


def json_bytes(value: Any) -> bytes:
    return json.dumps(value, indent=1, allow_nan=False).encode() + b"\n"


def pack_arrays(arrays: Mapping[str, Any]) -> bytes:
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)
    return buffer.getvalue()


def unpack_arrays(content: bytes) -> dict[str, np.ndarray]:
    with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
        return dict(arrays)


def model_to_files(model: Model) -> dict[str, bytes]:
    encoder = model.layout.encoder
    description = {
        "columns": [asdict(column) for column in encoder.columns],
        "labels": asdict(model.labels),
        "edges": [edges.tolist() for edges in encoder.bins.edges],
        "levels": {
            "categories": encoder.levels.categories.tolist(),
            "texts": encoder.levels.texts,
            "keys": [keys.tolist() for keys in encoder.levels.keys],
        },
        "strengths": dict(
            zip(_STRENGTHS, (np.asarray(each).tolist() for each in astuple(model.regularization)), strict=True)
        ),
        "settings": model.settings,
        "fine_bins": {
            "numbers": encoder.fine_bins.numbers,
            "edges": [each.tolist() for each in encoder.fine_bins.edges],
            "medians": encoder.fine_bins.medians,
        },
        "missing_shares": model.missing_shares,
        "unseen_shares": model.unseen_shares,
        "training_only": encoder.training_only,
        "increasing": encoder.increasing,
        "decreasing": encoder.decreasing,
        "intercept_shift": model.intercept_shift,
    }
    hashed, weights = encoder.hashed, model.weights
    groups = {  # these names are stored data
        "bins": {"bands": encoder.bins.coarse_bins, "missing": encoder.bins.missing},
        "slots": {"parts": hashed.fields, "starts": hashed.starts, "sizes": hashed.sizes},
        "statistics": asdict(encoder.statistics),
        "forest": model.layout.forest.arrays(),
        "weights": {
            "columns": weights.columns,
            "coefficients": weights.coefficients,
            "evidence": weights.precision,
            "zeroed": weights.zeroed,
        },
    }
    for name, part in (("learning", model.learning), ("distributions", model.distributions)):
        values = {each.name: getattr(part, each.name) for each in fields(part)}
        groups[name] = {key: value for key, value in values.items() if isinstance(value, np.ndarray)}
        description[name] = {key: value for key, value in values.items() if key not in groups[name]}
    arrays = {f"{group}.{name}": array for group, named in groups.items() for name, array in named.items()}
    return {DESCRIPTION: json_bytes(description), ARRAYS: pack_arrays(arrays)}


def model_from_files(files: Mapping[str, bytes]) -> Model:
    """Refuses files that do not make a sound model, whatever their checksums say."""
    try:
        description, arrays = json.loads(files[DESCRIPTION]), unpack_arrays(files[ARRAYS])
        if "time_formats" in description:
            description, arrays = _from_format_1(description, arrays)
        if "increasing" not in description:
            description, arrays = _from_format_2(description, arrays)
        model = _model(description, arrays)
        problem = inconsistency(model)
    except (ValueError, TypeError, LookupError, AttributeError, MemoryError, BadZipFile) as error:
        problem = f"they cannot be read ({error!r})"
    if problem:
        raise UserError(f"The model's {DESCRIPTION} and {ARRAYS} are damaged: {problem}. Restore them, or train again.")
    return model


def _from_format_1(description: dict[str, Any], arrays: dict[str, np.ndarray]) -> tuple[Any, Any]:
    """Its categories are not normalized, and every missing number has its own bin."""
    columns = [each | {"time_format": description["time_formats"].get(each["name"])} for each in description["columns"]]
    added: dict[str, np.ndarray] = {
        "bins.missing": np.zeros(len(description["edges"]), np.uint8),
        "weights.zeroed": np.zeros(0, np.int32),
    }
    added |= {f"statistics.{name}": array for name, array in asdict(TargetStatistics()).items()}
    keys = [text_keys(pa.array(texts, pa.string()), (), Notation()) for texts in description["levels"]["texts"]]
    return description | {
        "columns": columns,
        "levels": description["levels"] | {"keys": keys},
        "fine_bins": {"numbers": [], "edges": []},
        "missing_shares": {},
        "unseen_shares": {},
    }, arrays | added


def _from_format_2(description: dict[str, Any], arrays: dict[str, np.ndarray]) -> tuple[Any, Any]:
    """Its categories keep their old keys, its statistics are of the label, and its settings name monotone columns."""
    data, names = description["settings"].get("data", {}), [each["name"] for each in description["columns"]]
    monotone = {key: list(find_names(data.get(key, ()), names).values()) for key in ("increasing", "decreasing")}
    of_label = np.full(len(arrays["statistics.fields"]), OF_LABEL, np.int32)
    columns = [each | {"first_spellings": True} for each in description["columns"]]
    return description | monotone | {"columns": columns}, arrays | {"statistics.numbers": of_label}


def _model(description: dict[str, Any], arrays: dict[str, np.ndarray]) -> Model:
    def group(name: str, *members: str) -> list[np.ndarray]:
        return [arrays[f"{name}.{member}"] for member in members]

    def part(name: str) -> dict[str, Any]:
        own = {key.partition(".")[2]: array for key, array in arrays.items() if key.startswith(f"{name}.")}
        return description.get(name, {}) | own

    columns = tuple(
        Column(**each | {"normalization": tuple(each.get("normalization", ()))}) for each in description["columns"]
    )
    leveled, texts = description["levels"]["categories"], tuple(map(tuple, description["levels"]["texts"]))
    keys = tuple(np.array(each, np.uint64) for each in description["levels"]["keys"])
    fine = description["fine_bins"]
    encoder = Encoder(
        columns,
        Bins(tuple(np.array(edges, np.float64) for edges in description["edges"]), *group("bins", "bands", "missing")),
        Levels(np.array(leveled, np.intp), keys, texts),
        HashedFeatures(*group("slots", "parts", "starts", "sizes")),
        FineBins(
            tuple(fine["numbers"]),
            tuple(np.array(edges, np.float64) for edges in fine["edges"]),
            tuple(fine.get("medians", ())),
        ),
        TargetStatistics(*group("statistics", *(each.name for each in fields(TargetStatistics)))),
        training_only=tuple(description.get("training_only", ())),
        increasing=tuple(description["increasing"]),
        decreasing=tuple(description["decreasing"]),
    )
    strengths = (description["strengths"][name] for name in _STRENGTHS)
    regularization: list[Any] = [np.array(each) if isinstance(each, list) else each for each in strengths]
    return Model(
        Layout(encoder, Forest(*group("forest", *(each.name for each in fields(Forest))))),
        Labels(tuple(description["labels"]["texts"]), description["labels"]["type"]),
        Weights(*group("weights", "columns", "coefficients", "evidence", "zeroed")),
        Regularization(*regularization),
        description["settings"],
        description["missing_shares"],
        description["unseen_shares"],
        intercept_shift=tuple(description.get("intercept_shift", ())),
        learning=LearningState(**part("learning")),
        distributions=Distributions(**part("distributions")),
    )
