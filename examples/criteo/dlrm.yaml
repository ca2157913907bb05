# The Criteo 1TB logs for NVIDIA's DLRM. Put day_0 to day_23, gzipped or not, in data/ beside this file.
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
  last_day:
    path: data/day_23*
    csv: *criteo
    split: {fractions: {test: 0.5, validation: 0.5}}
steps:
  - fill_missing: {columns: "I*", value: 0}
  - log: {columns: "I*", offset: 3}
  - categorify: {columns: "C*", freq_threshold: 15, dtype: int32}
output:
  path: dlrm
  format: dlrm
  labels: [label]
  shards: 1  # Each <split>_data.bin is then a link to its only shard, and takes no room of its own.
  splits:
    test: {shuffle: false}
    validation: {shuffle: false}
