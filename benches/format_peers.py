"""What formats.py runs in processes of their own.

usage: format_peers.py make FOLDER FILES ROWS | tfds DATA OUT | pandas DATA OUT | compare OUT OUT
"""

import os
import shutil
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

# TFDS must not look for a cloud.
os.environ |= {"NO_GCE_CHECK": "true", "TF_CPP_MIN_LOG_LEVEL": "3", "TQDM_DISABLE": "1"}
TYPES = {f"_c{i}": np.dtype("<f4" if 1 <= i <= 13 else "<i4") for i in range(40)}


def make(folder: str, files: str, rows: str) -> None:
    """Criteo-shaped rows as they are after encoding."""
    from criteo_data import CARDINALITIES

    Path(folder).mkdir(parents=True)
    for file in range(int(files)):
        rng, count = np.random.default_rng(file), int(rows)
        dense = [np.log(rng.geometric(0.02, count) + 2) for _ in range(13)]
        ids = [size ** rng.random(count) for size in CARDINALITIES]
        values = [rng.random(count) < 0.03, *dense, *ids]
        columns = {name: own.astype(kind) for (name, kind), own in zip(TYPES.items(), values)}
        table = pa.table(columns | {"id": np.arange(count) + file * count})
        pq.write_table(table, f"{folder}/part-{file}.parquet", row_group_size=250_000)


def tfds(data: str, out: str) -> None:
    """Notes the time of the writer alone, without the imports and the reading."""
    from tensorflow_datasets import core, features

    core.utils.gcs_utils._is_gcs_disabled = True
    rows = pq.read_table(data).to_pylist()
    described = features.FeaturesDict({name: kind.type for name, kind in TYPES.items()} | {"id": np.int64})
    Path(out).mkdir()
    writer = core.writer.Writer(
        serializer=core.example_serializer.ExampleSerializer(described.get_serialized_info()),
        filename_template=core.ShardedFileTemplate(
            out, dataset_name="dataset", split="train", filetype_suffix="tfrecord"
        ),
        hash_salt="train",
        disable_shuffling=False,
        example_writer=core.writer.ExampleWriter(core.FileFormat.TFRECORD),
    )
    start = time.perf_counter()
    for row in rows:
        writer.write(row["id"], row)
    writer.finalize()
    Path(out, "seconds").write_text(str(time.perf_counter() - start))


def compare(ours: str, theirs: str) -> None:
    import tensorflow as tf

    def read(path: Path) -> list[object]:
        return [tf.train.Example.FromString(record) for record in tf.data.TFRecordDataset(path).as_numpy_iterator()]

    for shard in Path(theirs).glob("*.tfrecord-*"):
        if read(shard) != read(Path(ours, shard.name)):
            sys.exit(f"shardmill's {shard.name} differs from TFDS's")


def convert(source: Path, target: Path) -> Path:
    import pandas as pd

    frame = pd.read_parquet(source, columns=list(TYPES)).astype(TYPES)
    frame.to_records(index=False).tofile(target)
    return target


def pandas(data: str, out: str) -> None:
    """NVIDIA's way: a process for each core converts a file at a time, and the results are joined."""
    Path(out).mkdir()
    with ProcessPoolExecutor() as pool:
        parts = {
            split.name: [
                pool.submit(convert, path, Path(out, f"{split.name}-{path.stem}")) for path in sorted(split.iterdir())
            ]
            for split in Path(data).iterdir()
        }
        for split, futures in parts.items():
            with Path(out, f"{split}_data.bin").open("wb") as whole:
                for future in futures:
                    with future.result().open("rb") as part:
                        shutil.copyfileobj(part, whole, 1 << 20)
                    future.result().unlink()


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
