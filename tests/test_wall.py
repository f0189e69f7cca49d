"""The wall just outside the data."""

import ase.io
import numpy as np
import pytest
from ase import Atoms
from ase.calculators.morse import MorsePotential
from mlip_native import MLIPCalculator
from support import mlip

pytestmark = pytest.mark.filterwarnings("ignore:.*closer than any")
# The O-H bond, with its dissociation energy, length and stiffness.
MORSE = {"epsilon": 4.62, "r0": 0.97, "rho0": 2.22, "rcut1": 3, "rcut2": 4}


def hydroxyl(distance, calculator=None):
    return Atoms("OH", [[0, 0, 0], [0, 0.6 * distance, 0.8 * distance]], calculator=calculator)


def fit(folder, with_forces=True, ranks=1):
    frames = [hydroxyl(r, MorsePotential(**MORSE)) for r in np.random.default_rng(0).uniform(0.88, 1.15, 60)]
    for atoms in frames:
        atoms.get_potential_energy()
        if not with_forces:
            del atoms.calc.results["forces"]
    ase.io.write(folder / "oh.xyz", frames)
    mlip(
        "train",
        "oh.xyz",
        "--preset",
        "fast",
        "--batch-atoms",
        12,
        "--epochs",
        60 if with_forces else 1,
        folder=folder,
        ranks=ranks,
    )
    return MLIPCalculator(folder / "oh_run/best.mlip")


@pytest.mark.parametrize("ranks", [1, 2])
def test_it_follows_the_true_curve_and_has_no_hole(tmp_path, ranks):
    ours = fit(tmp_path, ranks=ranks)
    shortest = ours.potential.settings["shortest"][1]

    def curve(calculator, distances):
        energies = [hydroxyl(r, calculator).get_potential_energy() for r in (MORSE["r0"], *distances)]
        return np.array(energies[1:]) - energies[0]

    outside = shortest * np.linspace(0.95, 0.75, 9)
    np.testing.assert_allclose(curve(ours, outside), curve(MorsePotential(**MORSE), outside), rtol=0.3)
    assert (np.diff(curve(ours, shortest * np.linspace(1, 0.05, 200))) > 0).all()


def test_energies_alone_give_the_usual_wall(tmp_path):
    assert fit(tmp_path, with_forces=False).potential.settings["wall"] == [0.6] * 4
