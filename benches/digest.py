"""Prints what the shards in a folder must agree on: sums of the ids, and of the scaled numbers."""

import sys

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from shapes import DENSE, SPARSE

for name in ["label", *DENSE, *SPARSE]:
    column = pq.read_table(sys.argv[1], columns=[name])[0]
    values = pc.list_flatten(column) if pa.types.is_list(column.type) or pa.types.is_large_list(column.type) else column
    print(name, len(values), round(pc.mean(pc.abs(values)).as_py(), 3) if name in DENSE else pc.sum(values).as_py())
