"""`openreg gpus`: the cards that `--gpu` takes."""

import argparse
import json
from typing import Any

import openreg
from openreg.tooling import programs


def add_command(commands: Any) -> None:
    parser = commands.add_parser("gpus", description="Lists the cards that --gpu takes.")
    parser.add_argument("--json", action="store_true", help="print every figure and its source")
    parser.set_defaults(run=_run)


def _run(arguments: argparse.Namespace) -> None:
    cards = openreg.known_cards()
    if arguments.json:
        figures = programs.cited_figures()
        listing = {key: figures[key] | {"features": card.features} for key, card in cards.items()}
        print(json.dumps(listing, indent=2))
        return
    row = "{:<10} {:<26} {:>10} {:>10} {:>4}".format
    print(row("card", "name", "capability", "memory", "SMs"))
    for key, card in cards.items():
        capability = "{}.{}".format(*card.capability)
        memory = f"{card.total_memory / 2**30:.1f} GiB"
        print(row(key, card.name, capability, memory, card.multi_processor_count))
