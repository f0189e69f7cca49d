"""The wall just outside the data."""

import ase.io
import numpy as np
import pytest
from ase import Atoms
from ase.calculators.morse import MorsePotential
from mlip_native import MLIPCalculator
from support import mlip

pytestmark = pytest.mark.filterwarnings("ignore:.*closer than any")
# Bonds, with their dissociation energy, length and stiffness. ZBL is far too stiff for that of copper.
BONDS = {
    "OH": {"epsilon": 4.62, "r0": 0.97, "rho0": 2.22},
    "Cu2": {"epsilon": 2.08, "r0": 2.22, "rho0": 3.4},
}


def dimer(formula, distance, calculator):
    return Atoms(formula, [[0, 0, 0], [0, 0.6 * distance, 0.8 * distance]], calculator=calculator)


def morse(formula, **changes):
    return MorsePotential(**BONDS[formula] | changes, rcut1=3, rcut2=4)


def vibrations(formula, **changes):
    distances = BONDS[formula]["r0"] * np.random.default_rng(0).uniform(0.88, 1.18, 60)
    frames = [dimer(formula, r, morse(formula, **changes)) for r in distances]
    for atoms in frames:
        atoms.get_potential_energy()
    return frames


def fit(folder, frames, epochs=1, ranks=1):
    ase.io.write(folder / "a.xyz", frames)
    mlip(
        "train",
        "a.xyz",
        "--preset",
        "fast",
        "--batch-atoms",
        12,
        "--epochs",
        epochs,
        folder=folder,
        ranks=ranks,
    )
    return MLIPCalculator(folder / "a_run/best.mlip")


@pytest.mark.parametrize("formula, ranks", [("OH", 1), ("Cu2", 2)])
def test_it_follows_the_true_curve_and_has_no_hole(tmp_path, formula, ranks):
    ours = fit(tmp_path, vibrations(formula), epochs=60, ranks=ranks)
    shortest = min(ours.potential.settings["shortest"])

    def curve(calculator, distances):
        bond = BONDS[formula]["r0"]
        energies = [dimer(formula, r, calculator).get_potential_energy() for r in (bond, *distances)]
        return np.array(energies[1:]) - energies[0]

    outside = shortest * np.linspace(0.95, 0.75, 9)
    np.testing.assert_allclose(curve(ours, outside), curve(morse(formula), outside), rtol=0.3)
    assert (np.diff(curve(ours, shortest * np.linspace(1, 0.05, 200))) > 0).all()


def test_energies_alone_give_the_usual_wall(tmp_path):
    frames = vibrations("OH")
    for atoms in frames:
        del atoms.calc.results["forces"]
    settings = fit(tmp_path, frames).potential.settings
    assert settings["wall"] == [0.6] * 4
    assert settings["wall_stiffness"] == [1] * 4


def test_the_wall_takes_over_at_once_below_a_lone_short_bond(tmp_path):
    lone = dimer("OH", 0.81, morse("OH"))
    lone.get_potential_energy()
    for name, more, bend in ("dense", [], 0.96), ("lone", [lone], 1):
        (tmp_path / name).mkdir()
        assert fit(tmp_path / name, vibrations("OH") + more).potential.settings["bend"][1] == bend


def test_frames_of_one_distance_give_no_stiffness(tmp_path):
    frames = [dimer("Cu2", 2 + 1e-5 * k, morse("Cu2")) for k in range(12)]
    for atoms in frames:
        atoms.get_potential_energy()
    assert fit(tmp_path, frames).potential.settings["wall_stiffness"] == [1]


def test_nearly_relaxed_frames_do_not_soften_the_wall(tmp_path):
    assert fit(tmp_path, vibrations("Cu2", epsilon=0.1)).potential.settings["wall_stiffness"] == [1]
