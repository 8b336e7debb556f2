"""`python -m idle_cuda CARD ARGUMENT...` runs Python, with those arguments, on that card."""

import argparse
import os
import sys

from idle_cuda import build, environment


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m idle_cuda", description=__doc__)
    parser.add_argument("card", choices=environment.cards())
    parser.add_argument("arguments", nargs=argparse.REMAINDER)
    options = parser.parse_args()
    if reason := build.obstacle():
        parser.error(reason)
    variables = os.environ | environment.variables(options.card)
    os.execve(sys.executable, [sys.executable, *options.arguments], variables)


if __name__ == "__main__":
    main()
