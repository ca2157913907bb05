"""Times 300 category columns of 100 rows beside 3 such columns, which shows what a column costs by itself."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from timing import SHARDMILL, Command, race


def main(folder: Path) -> None:
    rng, commands = np.random.default_rng(0), dict[str, Command]()
    for count in (3, 300):
        columns = {f"c{i}": pa.array(rng.integers(0, 50, 100)).cast(pa.string()) for i in range(count)}
        pq.write_table(pa.table(columns), folder / f"{count}.parquet")
        steps = 'steps: [categorify: {columns: "c*"}]'
        (folder / f"{count}.yaml").write_text(f"inputs: {{train: {count}.parquet}}\n{steps}\noutput: {{path: {count}}}")
        commands[str(count)] = [SHARDMILL, "run", f"{count}.yaml", "--quiet"]
    costs = race(commands, folder, rounds=5)
    print(f"100 times the columns take {costs['300'].seconds / costs['3'].seconds:.0f} times as long")


if __name__ == "__main__":
    if sys.argv[1:]:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
