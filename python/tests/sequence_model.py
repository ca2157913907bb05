"""What `sequence` means, written as plainly as it can be."""

from collections import Counter

from history_model import key_of, listed


def core_of(step, rows):
    events = [row for row in rows if key_of(step, row) is not None]
    while True:
        count = len(events)
        for name, threshold in step.get("core", {}).items():
            counts = Counter(event[name] for event in events)
            events = [event for event in events if counts[event[name]] >= threshold]
        if len(events) == count:
            return events


def sessions_of(step, events):
    """In the order of their keys' first events. `events` are in the order of the input."""
    time = step["time"]
    by_key = {}
    for event in events:
        by_key.setdefault(key_of(step, event), []).append(event)
    sessions = []
    for own in by_key.values():
        own.sort(
            key=lambda event: [event[time], *((event[n] is None, event[n]) for n in listed(step.get("order", [])))]
        )
        for before, event in zip([None, *own], own, strict=False):
            if before is None or event[time] - before[time] > step.get("session_gap", float("inf")):
                sessions.append([])
            sessions[-1].append(event)
    return sessions


def row_of(step, events):
    events = events[-step.get("max_length", len(events)) :]
    lists = {name: [event[name] for event in events] for name in step["columns"]}
    return {name: events[0][name] for name in listed(step["key"])} | lists


def rows_by_split(step, rows):
    """Each row names its split in `split`."""
    core = core_of(step, rows)
    held_out = step.get("leave_last", [])
    splits = {name: [] for name in [*{row["split"] for row in rows}, *held_out]}
    for split in {event["split"] for event in core}:
        for session in sessions_of(step, [event for event in core if event["split"] == split]):
            if len(session) < step.get("min_length", 1):
                continue
            takers = [split, *held_out] if split == "train" and len(session) > len(held_out) else [split]
            for taker, end in zip(takers, range(len(session) - len(takers) + 1, len(session) + 1), strict=True):
                splits[taker].append(row_of(step, session[:end]))
    return splits
