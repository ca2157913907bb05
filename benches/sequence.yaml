inputs:
  train: data/
steps:
  - sequence:
      key: user
      time: time
      columns: [item, rating]
      core: {user: 5, item: 5}
      leave_last: [valid, test]
      max_length: 200
output:
  path: shardmill
