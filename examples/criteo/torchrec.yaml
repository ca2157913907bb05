# The Criteo 1TB logs for TorchRec's loader. Put day_0 to day_23, gzipped or not, in data/ beside this file.
version: 1
inputs:
  train:
    path: data/day_*
    window: {last: 23, skip_last: 1}
    csv: &criteo
      header: false
      delimiter: "\t"
      names: [label, I1, I2, I3, I4, I5, I6, I7, I8, I9, I10, I11, I12, I13,
              C1, C2, C3, C4, C5, C6, C7, C8, C9, C10, C11, C12, C13,
              C14, C15, C16, C17, C18, C19, C20, C21, C22, C23, C24, C25, C26]
      types: {label: int32, "I*": int32, "C*": string}
  test:
    path: data/day_23*
    csv: *criteo
steps:
  - fill_missing: {columns: "I*", value: 0}
  - log: {columns: "I*", offset: 3}
  - categorify: {columns: "C*", max_size: 40000000, dtype: int32}
output:
  path: torchrec
  format: npy
  labels: [label]
  splits:
    train: {shards: 23}
    test: {shards: 1, shuffle: false}  # The loader validates on its first half, and tests on the rest.
