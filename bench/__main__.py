"""Write a scenario to standard output, as one Kubernetes List."""

import argparse
import sys

from .scenarios import DEFAULT_NODES, SCENARIOS, as_json

parser = argparse.ArgumentParser(prog="python -m gangpack.bench", description=__doc__)
parser.add_argument("scenario", choices=SCENARIOS)
parser.add_argument("--nodes", type=int, default=DEFAULT_NODES)
parser.add_argument("--seed", type=int, default=1)
args = parser.parse_args()
sys.stdout.buffer.write(as_json(SCENARIOS[args.scenario].build(args.nodes, args.seed)))
