"""The commands as functions."""

import datetime
import json
import math
import os
import threading
import warnings
from collections.abc import Callable, Mapping
from typing import Any

from shardmill import _native
from shardmill._errors import ShardmillWarning, UsageError
from shardmill._steps import NativeSteps, Steps, native_steps
from shardmill._versions import Version, marked_version, number_of

Path = str | os.PathLike[str]
Flag = bool | int | Path | list[str] | None
DEEPEST = 64


def run(pipeline: Path | Mapping[str, Any], *, steps: Steps | None = None, **flags: Flag) -> dict[str, Any]:
    """Brings the output up to date with the inputs, and returns what `--json` would print.

    `pipeline` is a pipeline file, or a dict of the same shape, whose paths start at the working folder. The command's
    flags are keywords, such as `workers=4`, `memory_limit="2GiB"`, `rebuild=True` and `rebuild="item"`.
    Ctrl-C drops the commit. `steps` gives names to functions from an Arrow batch to new columns, for the pipeline.
    """
    result: dict[str, Any] = json.loads(_native.run(_given(pipeline, steps, flags), _warner(3)))
    return result


def fit(pipeline: Path | Mapping[str, Any], *, steps: Steps | None = None, **flags: Flag) -> dict[str, Any]:
    """As `run`, but it publishes only vocabularies and statistics."""
    result: dict[str, Any] = json.loads(_native.fit(_given(pipeline, steps, flags), _warner(3)))
    return result


def watch(
    pipeline: Path | Mapping[str, Any],
    *,
    steps: Steps | None = None,
    interval: str | float = 0,
    on_commit: Callable[[dict[str, Any]], object] | None = None,
    stop: threading.Event | None = None,
    **flags: Flag,
) -> None:
    """As `run`, again and again as files arrive, until `stop` is set or Ctrl-C is pressed.

    Commits are at least `interval` apart, which is seconds or text such as `"5m"`. `on_commit` is given the summary of
    each.
    """
    _native.watch(
        _given(pipeline, steps, flags),
        _warner(3),
        interval if isinstance(interval, str) else f"{round(1000 * interval)}ms",
        None if on_commit is None else lambda summary: on_commit(json.loads(summary)),
        None if stop is None else stop.is_set,
    )


def export(out: Path, folder: Path, *, version: Version | None = None, steps: Steps | None = None) -> dict[str, Any]:
    """Writes a self-contained encoder of the dataset in `out` to `folder`. `version` is a number or a tag."""
    number = number_of(out, version)
    exported = _native.export(os.fspath(out), os.fspath(folder), number, native_steps(steps), _warner(3))
    result: dict[str, Any] = json.loads(exported)
    return result


def status(out: Path, *, version: Version | None = None) -> dict[str, Any]:
    """What `status --json` would print, for the latest version or an earlier one."""
    result: dict[str, Any] = json.loads(_native.status(os.fspath(out), number_of(out, version)))
    return result


def tag(out: Path, name: str, *, version: Version | None = None) -> dict[str, Any]:
    """Keeps the latest version, or an earlier one, whole until `delete_tag`. The name then stands for its number."""
    result: dict[str, Any] = json.loads(_native.tag(os.fspath(out), name, number_of(out, version)))
    return result


def delete_tag(out: Path, name: str) -> None:
    """The next run deletes the files that only this tag has kept."""
    _native.delete_tag(os.fspath(out), name)


def rollback(out: Path, to: Version, *, steps: Steps | None = None) -> dict[str, Any]:
    """Publishes a new version with the shards, counts, ids and fitted values of an earlier one.

    `steps` are the functions that its pipeline was run with.
    """
    number, _ = marked_version(out, "to", to)
    result: dict[str, Any] = json.loads(_native.rollback(os.fspath(out), number, native_steps(steps), _warner(3)))
    return result


def _given(
    pipeline: Path | Mapping[str, Any], steps: Steps | None, flags: Mapping[str, Flag]
) -> tuple[str, str | None, dict[str, str | None], NativeSteps]:
    spelled = {
        name.replace("-", "_"): _spell(value)
        for name, value in flags.items()
        if value is not None and value is not False
    }
    if isinstance(pipeline, Mapping):
        # The paths of a pipeline start at its file's folder, so this name stands for a file in the working folder.
        return "-", _to_yaml(pipeline, ""), spelled, native_steps(steps)
    return os.fspath(pipeline), None, spelled, native_steps(steps)


def _warner(stacklevel: int) -> Callable[[str], None]:
    def warn(warning: str) -> None:
        warnings.warn(warning, ShardmillWarning, stacklevel=stacklevel)

    return warn


def _spell(value: Flag) -> str | None:
    if value is True:
        return None
    if isinstance(value, list | tuple):
        return ",".join(value)
    return os.fspath(value) if isinstance(value, os.PathLike) else str(value)


def _to_yaml(value: object, indent: str) -> str:
    """JSON, but for the numbers that it lacks, with a line for each item so that an error can point at one."""
    inner = indent + " "
    if len(indent) > DEEPEST:
        raise UsageError(f"the pipeline is nested more than {DEEPEST} levels deep; does it hold itself?")
    if isinstance(value, Mapping):
        items = (f"\n{inner}{_to_yaml(str(key), inner)}: {_to_yaml(item, inner)}" for key, item in value.items())
        return "{" + ",".join(items) + "}"
    if isinstance(value, list | tuple | range):
        return "[" + ", ".join(_to_yaml(item, inner) for item in value) + "]"
    if isinstance(value, float) and not math.isfinite(value):
        return str(float(value)).replace("inf", ".inf").replace("nan", ".nan")
    if isinstance(value, str):
        return '"' + "".join(c if c.isprintable() and c not in '"\\' else f"\\U{ord(c):08x}" for c in value) + '"'
    if value is None or isinstance(value, int | float):
        return json.dumps(value)
    if isinstance(value, os.PathLike):
        return _to_yaml(os.fspath(value), inner)
    if isinstance(value, datetime.date):
        return _to_yaml(value.isoformat(), inner)
    if hasattr(value, "tolist"):
        return _to_yaml(value.tolist(), inner)
    raise UsageError(f"the pipeline holds a {type(value).__name__}; give text, numbers, lists and dicts")
