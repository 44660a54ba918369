"""The warpwright command, as pip installs it."""

import os
import sys

from ._command import COMMAND, environment


def main() -> None:
    os.execve(COMMAND, [str(COMMAND), *sys.argv[1:]], environment())


if __name__ == "__main__":
    main()
