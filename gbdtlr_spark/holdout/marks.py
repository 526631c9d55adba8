"""The column by which users mark their own validation rows."""

import numpy as np
import pyarrow as pa

from gbdtlr_spark.errors import UserError
from gbdtlr_spark.values.columns import Column
from gbdtlr_spark.values.converter import convert
from gbdtlr_spark.values.notation import Notation


def read_marks(array: pa.Array, name: str) -> np.ndarray:
    marks = convert(array, Column(name, "boolean"), Notation()).to_numpy(zero_copy_only=False)
    if not np.isin(marks, (0, 1)).all():
        raise UserError(f"The validation indicator {name!r} must be true or false, or 1 or 0, in every row.")
    return marks == 1
