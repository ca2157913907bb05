"""Follows a page of the manual as a reader would, block by block.

| block | what happens to it |
| --- | --- |
| One whose first line is a comment with only a file's name | It is saved as that file. |
| `sh`, `python` | It is run, and must succeed unless `<!-- fails -->` stands before it. |
| `text` | It is all that the block before it prints. A line `...` stands for any lines. |
| One after `<!-- not run: why -->`, and any other | It is passed over. |
"""

import contextlib
import io
import os
import re
import signal
import socket
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

BLOCK = re.compile(r"^(?:<!-- ([^\n]*) -->\n)?```([\w,]*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
FILE_NAME = re.compile(r"# ([\w/-]+\.\w+)\n")
ADDRESS = re.compile(r"127\.0\.0\.1:\d+")
# Times, dates of commits and sizes of files differ from run to run, or from release to release.
VARYING = re.compile(r"\d[\d.]* (?:s|ms|B|KiB|MiB)\b|\d{4}-\d\d-\d\dT[\d:]+Z|\"seconds\":[\d.e-]+")
SECONDS_FOR_A_BLOCK = 120


@dataclass
class Block:
    note: str
    language: str
    code: str


def blocks(page):
    return [Block(*found) for found in BLOCK.findall(page.read_text())]


def comparable(text):
    """Without what varies, and without the spaces that line up the columns of a table."""
    lines = [" ".join(line.split()) for line in VARYING.sub("~", text).splitlines()]
    return [line for line in lines if line]


def shows(shown, printed):
    pattern = "".join("(?:.*\n)*" if line == "..." else re.escape(line) + "\n" for line in comparable(shown))
    return re.fullmatch(pattern, "".join(line + "\n" for line in comparable(printed))) is not None


def free_addresses(count):
    with contextlib.ExitStack() as stack:
        servers = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [f"127.0.0.1:{server.getsockname()[1]}" for server in servers]


class Reader:
    """Works in the current folder. `stand_ins` maps what a page names, such as a bucket, to what the test has."""

    def __init__(self, programs, stand_ins=()):
        self.stand_ins = dict(stand_ins)
        self.environment = {**os.environ, "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}"}
        for name, arguments in {"python": "", "shardmill": "-m shardmill"}.items():
            (programs / name).write_text(f'#!/bin/sh\nexec "{sys.executable}" {arguments} "$@"\n')
            (programs / name).chmod(0o755)

    def follow(self, page):
        """Yields each `text` block, with what was printed in its place."""
        printed = None
        for block in blocks(page):
            if block.note.startswith("not run"):
                printed = None
            elif block.language == "text":
                assert printed is not None, f"no command prints this:\n{block.code}"
                yield block, printed
            else:
                printed = self.carry_out(block)

    def carry_out(self, block):
        addresses = set(ADDRESS.findall(block.code))
        stand_ins = self.stand_ins | dict(zip(addresses, free_addresses(len(addresses))))
        code = block.code
        for named, real in stand_ins.items():
            code = code.replace(named, real)
        if name := FILE_NAME.match(code):
            Path(name[1]).write_text(code)
            return None
        if block.language == "sh":
            printed = self.shell(code, fails=block.note == "fails")
        elif block.language == "python":
            printed = self.python(code)
        else:
            return None
        for named, real in stand_ins.items():
            printed = printed.replace(real, named)
        return printed

    def shell(self, code, fails):
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        with subprocess.Popen(["sh", "-ec", code], env=self.environment, start_new_session=True, **output) as shell:
            try:
                printed, _ = shell.communicate(timeout=SECONDS_FOR_A_BLOCK)
            except BaseException:
                # The block may have started a `watch` in the background.
                os.killpg(shell.pid, signal.SIGKILL)
                raise
        assert (shell.returncode != 0) == fails, f"status {shell.returncode} from:\n{code}\n{printed}"
        return printed

    def python(self, code):
        """In this process, which has imported the large libraries already. No block sees another's variables."""
        search_path = sys.path[:]
        sys.path.insert(0, os.getcwd())
        try:
            with contextlib.redirect_stdout(io.StringIO()) as printed:
                exec(code, {"__name__": "__main__"})
        finally:
            sys.path[:] = search_path
        return printed.getvalue()
