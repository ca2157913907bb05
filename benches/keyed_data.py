"""Makes files whose keys are nearly all distinct: python keyed_data.py FOLDER MILLIONS [table].

A table has each key once, with a vector.
"""

import sys
from pathlib import Path

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

VALUES_PER_FILE = 1_000_000
# These rows of each file repeat keys from anywhere, so that counts differ and spills overlap.
REPEATS_PER_FILE = 250_000
# Multiplying by it modulo 2**40 scatters the numbers and keeps them distinct.
SCATTER = 0x9E3779B97F
VECTOR = 16


def keys_of(numbers: npt.NDArray[np.int64]) -> pa.Array:
    scattered = numbers.astype(np.uint64) * np.uint64(SCATTER) % 2**40
    return pc.binary_join_element_wise("u", pa.array(scattered).cast(pa.string()), "")


def write(folder: Path, millions: int, is_table: bool) -> None:
    folder.mkdir(parents=True)
    rng = np.random.default_rng(0)
    for index in range(millions):
        own = np.arange(index * VALUES_PER_FILE, (index + 1) * VALUES_PER_FILE)
        if is_table:
            vectors = pa.FixedSizeListArray.from_arrays(rng.random(len(own) * VECTOR, np.float32), VECTOR)
            columns = {"key": keys_of(own), "vector": vectors}
        else:
            numbers = np.concatenate([own, rng.integers(0, millions * VALUES_PER_FILE, REPEATS_PER_FILE)])
            columns = {"key": keys_of(rng.permutation(numbers)), "x": rng.normal(size=len(numbers))}
        pq.write_table(pa.table(columns), folder / f"{index}.parquet", use_dictionary=False)


if __name__ == "__main__":
    write(Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3:] == ["table"])
