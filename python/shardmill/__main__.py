"""The `shardmill` command."""

import signal
import sys

from shardmill import _native


def main() -> None:
    # The command handles Ctrl-C itself.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.exit(_native.main(["shardmill", *sys.argv[1:]]))


if __name__ == "__main__":
    main()
