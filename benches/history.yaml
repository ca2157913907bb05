inputs:
  train: data/
steps:
  - history:
      key: user
      time: time
      features:
        events_7d: {stat: count, window: 7d}
        spent_7d: {stat: sum, of: price, window: 7d}
        recent_items: {stat: list, of: item, last: 20}
output:
  path: shardmill
