"""Write a scenario to standard output, as one Kubernetes List."""

import argparse
import sys

from .export import json_pieces
from .scenarios import DEFAULT_NODES, SCENARIOS

parser = argparse.ArgumentParser(prog="python -m gangpack.bench", description=__doc__)
parser.add_argument("scenario", choices=SCENARIOS)
parser.add_argument("--nodes", type=int, default=DEFAULT_NODES)
parser.add_argument("--seed", type=int, default=1)
args = parser.parse_args()
scenario = SCENARIOS[args.scenario]
sys.stdout.buffer.writelines(json_pieces(scenario.build(args.nodes, args.seed), scenario.sort_keys))
