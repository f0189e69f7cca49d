"""Warnings of atoms that the potential may not know how to treat, through each interface."""

import re
import warnings

import ase.io
import pytest
from ase import Atoms
from ase.build import bulk, molecule
from mlip_native import MLIPCalculator, Potential
from support import POTENTIALS, ROOT, mlip

IMPORTED = ROOT / "tests/parity/stored/sevennet_xplor.mlip"


def said(calculator, *frames):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        calculator.calculate_many(frames)
    return [str(warning.message) for warning in caught]


def hydroxyl(distance):
    return Atoms("SiOH", [[0, -1.6, 0], [0, 0, 0], [distance, 0, 0]])


@pytest.fixture
def ethanol_potential(tmp_path):
    """Its training data had one oxygen atom a frame."""
    settings = {"shortest": 0.9, "pairs_seen": [1] * 8 + [0], "layers": 1}
    Potential.create("acenet", settings, [1, 6, 8]).save(tmp_path / "ethanol.mlip")
    return tmp_path / "ethanol.mlip"


def two_ethanols(gap):
    second = molecule("CH3CH2OH")
    second.translate([0, 0, gap])
    return molecule("CH3CH2OH") + second


def test_an_imported_model_warns_again_when_it_gets_much_worse():
    calculator = MLIPCalculator(IMPORTED)
    assert not said(calculator, hydroxyl(0.8), molecule("O2"), molecule("H2"))
    (first,) = said(calculator, hydroxyl(0.5))
    assert re.search(r"atoms (1 and 2 \(O and H\)|2 and 1 \(H and O\)) are 0.500 Angstrom apart", first)
    assert not said(calculator, hydroxyl(0.5), hydroxyl(0.45))
    (second,) = said(calculator, hydroxyl(0.45), hydroxyl(0.3), hydroxyl(0.35))
    assert "structure 1: " in second and "0.300 Angstrom" in second


def test_the_worst_pair_is_named_across_a_boundary_and_among_many():
    atoms = bulk("Si", cubic=True, a=4.2).repeat(2)  # every bond is a little too short
    atoms.positions[5] = atoms.positions[0] + atoms.cell[1] - [0, 0.7, 0]
    (warning,) = said(MLIPCalculator(POTENTIALS / "Si.mlip"), atoms)
    assert set(re.search(r"atoms (\d+) and (\d+) \(Si and Si\) are 0.700", warning).groups()) == {"0", "5"}
    assert "closer than any in the training data" in warning


def test_only_pairs_that_occur_are_strangers(ethanol_potential):
    calculator = MLIPCalculator(ethanol_potential)
    assert not said(calculator, molecule("CH3CH2OH"), two_ethanols(5.01))
    (warning,) = said(calculator, two_ethanols(4.5))
    assert "(O and O) are 4.500 Angstrom apart, but O and O were never neighbours" in warning
    assert not said(calculator, two_ethanols(4))


def test_mlip_eval_names_the_frame(tmp_path):
    ase.io.write(tmp_path / "frames.xyz", [hydroxyl(r) for r in (1, 0.4, 0.5)])
    (line,) = mlip("eval", IMPORTED, "frames.xyz", "-o", "out.xyz", folder=tmp_path).stderr.splitlines()
    assert "frame 2" in line and "0.400 Angstrom" in line
    assert set(re.search(r"atoms (\d) and (\d)", line).groups()) == {"2", "3"}
