"""`openreg gpus`: the cards that `--gpu` takes."""

import argparse
import json
from typing import Any

from openreg._simulator.cards import CARDS


def add_command(commands: Any) -> None:
    parser = commands.add_parser("gpus", description="Lists the cards that --gpu takes.")
    parser.add_argument("--json", action="store_true", help="print every figure and its source")
    parser.set_defaults(run=_run)


def _run(arguments: argparse.Namespace) -> None:
    if arguments.json:
        print(json.dumps(CARDS, indent=2))
        return
    row = "{:<10} {:<26} {:>10} {:>10} {:>4}".format
    print(row("card", "name", "capability", "memory", "SMs"))
    for key, card in CARDS.items():
        capability = "{}.{}".format(*card["capability"])
        memory = f"{card['total_memory'] / 2**30:.1f} GiB"
        print(row(key, card["name"], capability, memory, card["multi_processor_count"]))
