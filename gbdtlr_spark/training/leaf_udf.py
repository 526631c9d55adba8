"""The leaf UDF: each cached row is mapped to its leaves, which join the row's own features in one sparse block."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from gbdtlr_spark.holdout.placed_block import PlacedBlock
from gbdtlr_spark.holdout.selector import Examples
from gbdtlr_spark.linear.block import BLOCK_ENTRIES
from gbdtlr_spark.model.layout import Layout


def leaf_udf(shared: Callable[[], Layout], parts: Iterable[Examples]) -> Iterator[PlacedBlock]:
    layout = shared()
    listed = layout.encoder.hashed.fields[layout.encoder.listed, 0] - layout.encoder.lists.start
    for examples in parts:
        entries = len(examples) * layout.ones_per_row + sum(len(examples.rows.lists[each].keys) for each in listed)
        size = int(np.ceil(len(examples) / np.ceil(entries / BLOCK_ENTRIES)))
        for first in range(0, len(examples), size):
            some = examples[first : first + size]
            block = layout.block(some.rows, some.observations.labels, some.observations.weights)
            yield PlacedBlock(block, some.observations.places, some.observations.keys)
