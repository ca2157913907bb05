"""What `history` means, spelled out plainly: every row looks at every event."""

import math

CONDITIONS = {
    "n > 1": lambda event: event["n"] is not None and event["n"] > 1,
    "c = 'a'": lambda event: event["c"] == "a",
}


def listed(names):
    return [names] if isinstance(names, str) else list(names)


def key_of(step, row):
    key = tuple(row[name] for name in listed(step["key"]))
    return None if None in key or row[step["time"]] is None else key


def by_key(step, events):
    """`events` are in the order of the input."""

    def place(event):
        return event[step["time"]], [(event[name] is None, event[name] or 0) for name in listed(step.get("order", []))]

    found = {}
    for event in sorted((event for event in events if key_of(step, event)), key=place):
        found.setdefault(key_of(step, event), []).append(event)
    return found


def feature_of(step, feature, events, time):
    def is_seen(event):
        end = time - feature.get("delay", 0)
        own = event[step["time"]]
        is_before = own <= end if step.get("inclusive") else own < end
        meets = CONDITIONS.get(feature.get("where"), lambda _: True)
        return is_before and own >= end - feature.get("window", math.inf) and meets(event)

    seen = [event for event in events if is_seen(event)][-feature.get("last", 10**9) :]
    cells = [event[feature["of"]] if "of" in feature else 1 for event in seen]
    values = [cell for cell in cells if cell is not None]
    match feature["stat"]:
        case "list":
            return cells
        case "count":
            return len(values)
        case "distinct":
            return len(set(values))
        case _ if not values:
            return None
        case "sum":
            return math.fsum(values)
        case "mean":
            return math.fsum(values) / len(values)
        case "last":
            return values[-1]
        case stat:
            return min(values) if stat == "min" else max(values)


def features_of(step, rows, events):
    """By the column `row`."""
    found = by_key(step, events)
    return {
        row["row"]: {
            name: feature_of(step, feature, found.get(key_of(step, row), []), row[step["time"]])
            for name, feature in step["features"].items()
        }
        for row in rows
    }
