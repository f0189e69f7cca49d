"""Writes tiny NEP models with random weights, and stores each with its conversion and with the results of
nep-adapters, which must be installed."""

import json
from pathlib import Path

import numpy as np
from mlip_native.importers import nep
from mlip_native.importers.common import Request
from mlip_native.importers.compare import TOLERANCES, largest_errors, random_structure, verified

STORED = Path(__file__).parent / "stored"
SYMBOLS = "Si H C"  # not in the order of their numbers
N_ELEMENTS = len(SYMBOLS.split())
NEURONS = 5
UNIVERSAL_TERMS = [0.18175, 3.1998, 0.50986, 0.94229, 0.28022, 0.4029, 0.02817, 0.20162]
MODELS = {
    "nep_plain": {"cutoff": "5 4", "n_max": (0, 2), "basis_size": (3, 2), "l_max": (4, 0, 0)},
    "nep_zbl": {"zbl": "1 2", "cutoff": "5 4.5", "n_max": (2, 1), "basis_size": (3, 4), "l_max": (4, 2, 1)},
    "nep_typewise": {
        "zbl": "1.25 2.5 0.95",
        "cutoff": "5 4 3.5 3 4.5 4.2",
        "n_max": (1, 1),
        "basis_size": (2, 2),
        "l_max": (8, 1, 0, 0, 0, 0, 0),
    },
    "nep_flexible": {
        "zbl": "0 0",
        "cutoff": "4 4",
        "n_max": (1, 0),
        "basis_size": (2, 3),
        "l_max": (2, 0, 1),
    },
}


def flexible_zbl(random):
    rows = []
    for _ in range(N_ELEMENTS * (N_ELEMENTS + 1) // 2):
        cutoffs = [random.uniform(0.5, 1), random.uniform(1.5, 2.2)]
        rows += [*cutoffs, *(UNIVERSAL_TERMS * random.uniform(0.8, 1.2, len(UNIVERSAL_TERMS)))]
    return rows


def random_text(header, seed):
    random = np.random.default_rng(seed)
    channels = np.add(header["n_max"], 1)
    l_max, *flags = header["l_max"]
    n_descriptors = channels[0] + channels[1] * (l_max + np.count_nonzero(flags))
    n_coefficients = N_ELEMENTS**2 * channels @ np.add(header["basis_size"], 1)
    values = [
        *random.normal(0, 0.6, N_ELEMENTS * (n_descriptors + 2) * NEURONS + 1),
        *random.normal(0, 0.8, n_coefficients),
        *random.uniform(0.3, 1, n_descriptors),
    ]
    if header.get("zbl") == "0 0":
        values += flexible_zbl(random)
    lines = [f"{'nep4_zbl' if 'zbl' in header else 'nep4'} {N_ELEMENTS} {SYMBOLS}"]
    if "zbl" in header:
        lines.append(f"zbl {header['zbl']}")
    lines.append(f"cutoff {header['cutoff']} 100 100")
    lines += [" ".join([name, *map(str, header[name])]) for name in ("n_max", "basis_size", "l_max")]
    lines.append(f"ANN {NEURONS} 0")
    return "\n".join([*lines, *(f"{value:.3e}" for value in values), ""])


def main():
    for seed, (name, header) in enumerate(MODELS.items()):
        path = STORED / f"{name}.txt"
        path.write_text(random_text(header, seed))
        request = Request(str(path))
        conversion = nep.convert(nep.load(request), request)
        potential, _ = verified(conversion.potential, conversion.original)
        kinds = [(12, 1, False), (2, 1, True), (12, 0.85, True)]
        frames = [random_structure(potential.numbers, *kind, seed=100 + k) for k, kind in enumerate(kinds)]
        expected = [conversion.original(atoms.copy()) for atoms in frames]
        errors = largest_errors(potential, frames, expected)
        print(f"{name:17}", "  ".join(f"{key} {error:.0e}" for key, error in errors.items()))
        assert all(error <= TOLERANCES[key] for key, error in errors.items())
        potential.save(path.with_suffix(".mlip"))
        cases = [
            {"atoms": atoms.todict() | {"cell": atoms.cell.array}, "results": results}
            for atoms, results in zip(frames, expected, strict=True)
        ]
        path.with_suffix(".json").write_text(json.dumps(cases, default=lambda value: value.tolist()) + "\n")


if __name__ == "__main__":
    main()
