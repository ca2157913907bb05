"""A version as callers give it: a number, a tag, or the `commit` of some batches."""

import os
import re

from shardmill import _native
from shardmill._errors import OutputError, UsageError, count

Version = int | str


class UnknownTagError(UsageError, OutputError):
    """It may be a mistyped argument, or a version that has been given up."""


def marked_version(out: str | os.PathLike[str], name: str, version: Version) -> tuple[int, str | None]:
    """Its number, and its mark if it is a commit. `name` is that of the argument."""
    if not isinstance(version, str):
        return count(name, version), None
    if parts := re.fullmatch(r"([0-9]{1,18})(?:-([0-9a-f]{16}))?", version):
        return int(parts[1]), parts[2]
    try:
        return _native.version_of(os.fspath(out), version), None
    except UsageError:
        wanted = "a version's number, a tag, or the `commit` of earlier batches"
        raise UsageError(f"`{name}` is {version!r}; give {wanted}") from None
    except OutputError as error:
        if "there is no tag" not in str(error):
            raise
        raise UnknownTagError(f"`{name}` is {version!r}, but {error}") from None


def number_of(out: str | os.PathLike[str], version: Version | None) -> int | None:
    return None if version is None else marked_version(out, "version", version)[0]
