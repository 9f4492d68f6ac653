"""The `kiln` command, which is a C program that ships inside the package."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    # Python ignores SIGPIPE, and the program would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execv(Path(__file__).with_name("kiln"), ["kiln", *sys.argv[1:]])


if __name__ == "__main__":
    main()
