"""pairs.py FILE.mlip... compares float32 and its tables with float64, for every pair of a potential's elements.

Each pair is tried in dimers and in a small, random hydride. As in mlip-import, errors are divided by forces
above 1 eV/Å, and a dimer curve is only followed inwards until the model explodes."""

import sys
from itertools import combinations_with_replacement

import numpy as np
from ase.data import chemical_symbols, covalent_radii
from mlip_native import Potential
from mlip_native.importers.compare import TOLERANCES, WILD_FORCE, dimer_curve, random_structure
from mlip_native.potential import Context

DIMERS = 16  # of each pair, one in each of as many ranges of the distance


def structures(pair, cutoff, seed):
    shares = (np.arange(DIMERS) + np.random.default_rng(seed).random(DIMERS)) / DIMERS
    nearest = 0.5 * covalent_radii[list(pair)].sum()
    hydride = random_structure([1], 4, 1, True, seed)
    trial = seed
    while not set(pair) | {1} <= set(hydride.numbers):
        trial += 10**6
        hydride = random_structure([*pair, 1], 4, 1, True, trial)
    return [*dimer_curve(pair, nearest * (cutoff / nearest) ** shares), hydride]


def errors(tabulated, exact, frames):
    """Of the forces in the dimers, and in the hydride."""
    found, expected = (context.compute(frames, ["forces"])["forces"] for context in (tabulated, exact))
    ends = np.cumsum([len(atoms) for atoms in frames])[:-1]
    sizes = np.array([np.sqrt(np.mean(forces**2)) for forces in np.split(expected, ends)])
    scaled = [np.abs(part).max() for part in np.split(found - expected, ends)] / np.maximum(1, sizes)
    first_tame = 1 + np.flatnonzero(sizes[:DIMERS] > WILD_FORCE).max(initial=-1)
    return scaled[first_tame:DIMERS].max(), scaled[DIMERS]


def check(path):
    potentials = [Potential.load(path, dtype) for dtype in ("float32", "float64")]
    has_table_by_pair = "agnesi" in potentials[0].settings
    contexts, worst = None, {"dimers": (0, ()), "hydrides": (0, ())}
    for seed, pair in enumerate(combinations_with_replacement(potentials[0].numbers, 2)):
        if has_table_by_pair or not contexts:
            kept = sorted({1, *pair}) if has_table_by_pair else ()
            contexts = [Context(potential.derive(kept), "cpu") for potential in potentials]
        dimers, hydride = errors(*contexts, structures(pair, potentials[0].cutoff, seed))
        worst["dimers"] = max(worst["dimers"], (dimers, pair))
        worst["hydrides"] = max(worst["hydrides"], (hydride, pair))
    for name, (error, pair) in worst.items():
        print(
            f"{path}: {name} of {seed + 1} pairs within {error:.1e} eV/Å; the worst is",
            *(chemical_symbols[z] for z in pair),
        )
    return all(error <= TOLERANCES["forces"] for error, _ in worst.values())


if __name__ == "__main__":
    sys.exit(not all([check(path) for path in sys.argv[1:]]))
