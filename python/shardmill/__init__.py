"""Turns files, as they arrive, into training-ready datasets whose category ids never move."""

from shardmill._batches import Batches, batches
from shardmill._commands import delete_tag, export, fit, rollback, run, status, tag, watch
from shardmill._encoder import Encoder
from shardmill._errors import (
    BusyError,
    ClusterError,
    DeviceError,
    GenerationError,
    InputError,
    MemoryLimitError,
    OutputError,
    ShardmillError,
    ShardmillWarning,
    StorageError,
    UsageError,
)
from shardmill._native import VERSION
from shardmill._process import register_hooks as _register_hooks
from shardmill._steps import step

_register_hooks()

__version__ = VERSION
__all__ = [
    "Batches",
    "BusyError",
    "ClusterError",
    "DeviceError",
    "Encoder",
    "GenerationError",
    "InputError",
    "MemoryLimitError",
    "OutputError",
    "ShardmillError",
    "ShardmillWarning",
    "StorageError",
    "UsageError",
    "batches",
    "delete_tag",
    "export",
    "fit",
    "rollback",
    "run",
    "status",
    "step",
    "tag",
    "watch",
]
