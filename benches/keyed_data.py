"""Makes files whose keys are nearly all distinct: python keyed_data.py FOLDER MILLIONS."""

import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

VALUES_PER_FILE = 1_000_000
# These rows of each file repeat keys from anywhere, so that counts differ and spills overlap.
REPEATS_PER_FILE = 250_000
# Multiplying by it modulo 2**40 scatters the numbers and keeps them distinct.
SCATTER = 0x9E3779B97F


def write(folder: Path, millions: int) -> None:
    folder.mkdir(parents=True)
    rng = np.random.default_rng(0)
    for index in range(millions):
        own = np.arange(index * VALUES_PER_FILE, (index + 1) * VALUES_PER_FILE)
        repeats = rng.integers(0, millions * VALUES_PER_FILE, REPEATS_PER_FILE)
        numbers = rng.permutation(np.concatenate([own, repeats])).astype(np.uint64) * np.uint64(SCATTER) % 2**40
        keys = pc.binary_join_element_wise("u", pa.array(numbers).cast(pa.string()), "")
        table = pa.table({"key": keys, "x": rng.normal(size=len(numbers))})
        pq.write_table(table, folder / f"{index}.parquet", use_dictionary=False)


if __name__ == "__main__":
    write(Path(sys.argv[1]), int(sys.argv[2]))
