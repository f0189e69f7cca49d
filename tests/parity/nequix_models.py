"""Compares Nequix with the package `nequix`, in an environment that has it.

nequix_models.py             stores tiny models with random weights, and the package's results for them
nequix_models.py SOURCE...   compares these files, or the published models of these names, on many elements
"""

import json
import sys
from itertools import count
from pathlib import Path

import equinox
import jax
import numpy as np
from ase.build import bulk, molecule
from mlip_native.importers.common import Request
from mlip_native.importers.compare import TOLERANCES, largest_errors, random_structure, tame_samples, verified
from mlip_native.importers.sources import converted
from nequix.model import Nequix, save_model

STORED = Path(__file__).parent / "stored"
NUMBERS = [1, 6, 8, 14]
LIKE_PUBLISHED = dict(
    hidden_irreps="6x0e + 4x1o + 2x2e + 3x3o",
    lmax=3,
    cutoff=4.5,
    n_layers=3,
    radial_basis_size=5,
    radial_mlp_size=4,
    radial_mlp_layers=2,
    radial_polynomial_p=6.0,
    mlp_init_scale=4.0,
    index_weights=False,
    layer_norm=True,
    shift=-0.7,
    scale=2.5,
    avg_n_neighbors=3.0,
)
OTHER_OPTIONS = dict(hidden_irreps="4x0e + 2x2e", n_layers=2, radial_polynomial_p=2.0, radial_mlp_layers=1)
TINY = {
    "nequix": LIKE_PUBLISHED,
    "nequix_by_element": LIKE_PUBLISHED | OTHER_OPTIONS | dict(index_weights=True, layer_norm=False),
}


def save_random_model(settings, path):
    """All weights are disturbed, since those of the layer norm start at 1."""
    jax.config.update("jax_enable_x64", False)
    random = np.random.default_rng(1)
    model = Nequix(jax.random.key(1), len(NUMBERS), atom_energies=[-0.5, -1.25, -2.0, -3.5], **settings)
    changes = jax.tree.map(lambda weights: 0.3 * random.standard_normal(weights.shape, np.float32), model)
    save_model(path, equinox.apply_updates(model, changes), settings | {"atomic_numbers": NUMBERS})


def few_structures():
    kinds = [(12, 1, False), (2, 1, True), (7, 1, True), (9, 0.85, True)]
    return [random_structure(NUMBERS, *kind, seed) for seed, kind in enumerate(kinds, 100)]


def structure_with_all(numbers, periodic):
    trials = (random_structure(numbers, 7, 1, periodic, seed) for seed in count())
    return next(atoms for atoms in trials if set(atoms.numbers) == set(numbers))


def many_structures(numbers):
    """Real crystals and molecules, and random cells and clusters in which every element takes its turn."""
    frames = [bulk(symbol).repeat((2, 1, 1)) for symbol in "Li C Mg Al Si Ti Fe Cu Ge W Au".split()]
    frames += [
        bulk(formula, "rocksalt", side).repeat((2, 1, 1)) for formula, side in [("NaCl", 5.6), ("MgO", 4.2)]
    ]
    frames += [molecule(name) for name in "H2O NH3 CH3CH2OH C6H6 CH3CONH2 SiCl4 PF3 CH3SH LiF".split()]
    for seed, atoms in enumerate(frames):
        atoms.rattle(0.05, seed=seed)
    groups = np.array_split(np.random.default_rng(1).permutation(numbers), len(numbers) // 4)
    frames += [structure_with_all(group, periodic=True) for group in groups]
    return frames + [structure_with_all(group, periodic=False) for group in groups[::4]]


def agrees(name, potential, frames, expected):
    errors = largest_errors(potential, frames, expected)
    force = np.sqrt(np.mean(np.concatenate([results["forces"] for results in expected]) ** 2))
    elements = {number for atoms in frames for number in atoms.numbers}
    differences = "  ".join(f"{key} {error:.1e}" for key, error in errors.items())
    print(
        f"{name}: {len(frames)} structures, {len(elements)} elements, forces of {force:.2f}:  {differences}"
    )
    return all(error <= TOLERANCES[key] for key, error in errors.items())


def store(name):
    path = STORED / f"{name}.nqx"
    save_random_model(TINY[name], path)
    conversion = converted(Request(str(path)))
    potential, _ = verified(conversion.potential, conversion.original)
    frames = few_structures()
    expected = [conversion.original(atoms) for atoms in frames]
    cases = [
        {"atoms": atoms.todict() | {"cell": atoms.cell.array}, "results": results}
        for atoms, results in zip(frames, expected, strict=True)
    ]
    potential.save(path.with_suffix(".mlip"))
    path.with_suffix(".json").write_text(json.dumps(cases, default=lambda value: value.tolist()) + "\n")
    return agrees(name, potential, frames, expected)


def compare(source):
    conversion = converted(Request(source))
    frames = many_structures(conversion.potential.numbers)
    return agrees(source, conversion.potential, *tame_samples(frames, conversion.original))


if __name__ == "__main__":
    verdicts = [compare(source) for source in sys.argv[1:]] or [store(name) for name in TINY]
    sys.exit(not all(verdicts))
