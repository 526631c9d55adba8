"""`gbdtlr explain --table`: a model in, a CSV file of its weights out."""

from io import StringIO

from gbdtlr_spark.errors import UserError
from gbdtlr_spark.explain.weight_table import HEADER, write_weights
from gbdtlr_spark.model.value import Model
from gbdtlr_spark.storage.folder import local_folder, local_path


def save_weights(model: Model, path: str, overwrite: bool = False) -> int:
    """Returns the number of lines. Only an earlier such table is ever replaced."""
    file = local_path(path)
    if file is None or file.is_dir():
        raise UserError(f"--table is {path!r}, but must name a file on the local disk, such as scorecard.csv.")
    folder = local_folder(file.parent)
    if file.exists():
        if not (file.is_file() and folder.read(file.name).startswith(",".join(HEADER).encode())):
            raise UserError(f"{path!r} exists, and is no table of weights. Choose another path for --table.")
        if not overwrite:
            raise UserError(f"{path!r} already holds a table of weights. To replace it, pass --overwrite.")
    text = StringIO()
    lines = write_weights(model, text)
    folder.write(file.name, text.getvalue().encode())
    return lines
