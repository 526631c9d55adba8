"""Tables for the terminal."""

from collections.abc import Sequence

from tabulate import tabulate

from gbdtlr_spark.cli.terminal import visible


def text_table(rows: Sequence[Sequence[str]], align: str) -> str:
    """`align` has "l" or "r" for each column. Values are printed as given, so `007` stays `007`."""
    sides = [{"l": "left", "r": "right"}[side] for side in align]
    cells = [[visible(str(cell)).replace("\n", "\\n").replace("\t", "\\t") for cell in row] for row in rows]
    return tabulate(cells, tablefmt="plain", colalign=sides, disable_numparse=True)
