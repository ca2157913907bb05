"""Prints what the shards in a folder must agree on: sums of the ids, and of the scaled numbers."""

import sys

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from shapes import SHAPES

shape = SHAPES[sys.argv[2]]
for name in ["label", *shape.dense, *shape.sparse]:
    column = pq.read_table(sys.argv[1], columns=[name])[0]
    values = pc.list_flatten(column) if pa.types.is_list(column.type) or pa.types.is_large_list(column.type) else column
    total = round(pc.mean(pc.abs(values)).as_py(), 3) if name in shape.dense else pc.sum(values).as_py()
    print(name, len(values), total)
