"""Mixed events on one scheduler: does memory stay flat, and the state equal that of a fresh load?"""

import argparse
import gc
import os
import sys
from pathlib import Path

from tests.reference.churn import Churn

SAMPLES = 20
#: Garbage is swept in bursts, so memory is a sawtooth. Its later peaks may be this much above the earlier ones.
TOLERANCE = 1.1


def resident_mb() -> float:
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.quality.soak", description=__doc__)
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    churn, sizes = Churn(arguments.seed), []
    for sample in range(1, SAMPLES + 1):
        churn.run_until(arguments.events * sample // SAMPLES)
        sizes.append(resident_mb())
        print(
            f"{churn.events:>9,} events {sizes[-1]:6.1f} MB {sys.getallocatedblocks():>9,} Python objects", flush=True
        )
    flat = max(sizes[SAMPLES // 2 :]) <= TOLERANCE * max(sizes[: SAMPLES // 2])
    soaked, fresh = churn.states()
    print(f"{churn.bound:,} bindings, {churn.evicted:,} evictions; flat: {flat}; as a fresh load: {soaked == fresh}")
    return 0 if flat and soaked == fresh else 1


if __name__ == "__main__":
    sys.exit(main())
