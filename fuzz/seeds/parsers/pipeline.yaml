inputs:
  all: {path: "s3://b/k?x=1", csv: {delimiter: ";", types: {a: int8}}, filters: [[a, in, [1]]], split: {column: a, ranges: {train: [0, null]}}}
steps:
  - categorify: &c {columns: [[a, b]], max_size: {a_b: 9}, vocabs: {a: [1]}}
  - list_slice: {columns: l, start: -2, pad: true}
  - normalize: {columns: x, fitted: {mean: 1, std: 2}}
output: {path: out, shard_size: 1MiB, retain: 1h}
