"""Nequix in mlip and in atomli, on 216 atoms of Si: nequix_peer.py FILE.nqx FILE.mlip

It runs in an environment that has atomli, and both times include the neighbour lists. Pin it to one core.
"""

import sys

import numpy as np
from atomli.calculators import MLIP
from cases import best_times, silicon
from mlip_native import MLIPCalculator


def main(original, imported):
    (atoms,) = silicon(None)
    ours = MLIPCalculator(imported, device="cpu")
    peer = MLIP(original)
    steps = {"ours": lambda: ours.get_forces(atoms), "peer": lambda: peer.get_forces(atoms)}
    np.testing.assert_allclose(steps["ours"](), steps["peer"](), rtol=0, atol=2e-4)
    times = best_times(steps, [atoms], rounds=20)
    ratio = times["peer"] / times["ours"]
    print(f"mlip {times['ours']:.1f} µs, atomli {times['peer']:.0f} µs: {ratio:.1f} times")


if __name__ == "__main__":
    main(*sys.argv[1:])
