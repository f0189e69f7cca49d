"""Wrong units and signs that the energies of like frames alone do not show, and the advice for them."""

import re

import numpy as np
import pytest
from ase import Atoms, units
from ase.build import bulk, molecule
from ase.calculators.lj import LennardJones
from support import POTENTIALS, message, mlip
from test_bad_labels import QUICK, by_emt, changed, copper, hot, labelled, scaled, train  # noqa: F401

# ruff: noqa: F811

ATOMIC_UNITS = {
    "energy": 1 / units.Hartree,
    "forces": units.Bohr / units.Hartree,
    "stress": units.Bohr**3 / units.Hartree,
}


def stretched(atoms, factor):
    atoms = atoms.copy()
    atoms.cell *= factor
    atoms.positions *= factor
    return atoms


def in_bohr(frames):
    return [labelled(stretched(atoms, 1 / units.Bohr), **atoms.calc.results) for atoms in frames]


def rattled(atoms, count, size):
    frames = [atoms.copy() for _ in range(count)]
    for seed, frame in enumerate(frames):
        frame.rattle(size, seed)
    return frames


# ---- Lengths ----


def test_positions_in_bohr_are_named_with_the_flags_that_mend_them(train, hot):
    frames = in_bohr(scaled(hot[:20], **ATOMIC_UNITS))
    assert re.search(
        "give --length-unit bohr, with --energy-unit Hartree", message(train(frames, check=False))
    )
    train(frames, options=[*QUICK, "--length-unit", "bohr", "--energy-unit", "Hartree"])


def test_one_file_in_bohr_is_named(train, hot):
    assert re.search(r"b\.xyz: .*bohr \(to mlip-pack", message(train(hot[3:], in_bohr(hot[:3]), check=False)))


def test_molecules_in_bohr_show_without_forces_unless_angstroms_are_confirmed(train):
    frames = in_bohr([labelled(molecule(name), energy=-20.0) for name in ("H2O", "CH4", "CH3OH", "NH3")])
    assert "--length-unit bohr" in message(train(frames, check=False))
    train(frames, options=[*QUICK, "--length-unit", "angstrom"])


def argon():
    frames = rattled(bulk("Ar", cubic=True), 6, 0.2)
    for atoms in frames:
        atoms.calc = LennardJones(sigma=3.4, epsilon=0.0104, rc=8)
    return [labelled(a, energy=a.get_potential_energy(), forces=a.get_forces()) for a in frames]


UNBONDED = {
    "argon": argon,
    "gas": lambda: map(by_emt, rattled(bulk("Cu", "sc", a=4.4) * (2, 2, 2), 6, 0.2)),
    "expanded crystals": lambda: [by_emt(stretched(bulk("Cu"), x)) for x in np.linspace(1.4, 1.9, 6)],
    "dimers": lambda: [by_emt(Atoms("CuAu", [[0, 0, 0], [0, 0, r]])) for r in np.arange(3.6, 6, 0.4)],
}


@pytest.mark.parametrize("kind", UNBONDED)
def test_atoms_that_are_truly_far_apart_go_on(train, kind):
    train(list(UNBONDED[kind]()))


# ---- Signs ----


def test_reversed_forces_show_in_a_few_frames_and_the_rest_is_said_to_be_unchecked(train, hot):
    frames = scaled(hot[:5], forces=-1, stress=-1)
    flags = re.search("give (.*?);", message(train(frames, check=False)))[1]
    assert flags.startswith("--forces-are-gradients")
    assert "Unchecked" in train(hot[:5]).stdout
    assert "Unchecked" not in train(hot, out="many").stdout


def test_a_parent_shows_reversed_forces_in_two_frames(train, hot):
    options = "--init", POTENTIALS / "Cu.mlip", "--epochs", 1
    frames = scaled(hot[:2], forces=-1)
    line = message(train(frames, options=options, check=False))
    assert "the reverse of those of" in line and "give --forces-are-gradients," in line
    train(frames, options=[*options, "--forces-are-gradients"])


def test_the_advice_for_packed_data_is_to_pack_its_source_again(train, hot, tmp_path):
    train(scaled(hot[:20], forces=-1), check=False)
    mlip("pack", "a.xyz", "-o", "bad.h5", folder=tmp_path)
    line = message(mlip("train", "bad.h5", *QUICK, folder=tmp_path, check=False))
    flags = re.search(r"give (.*) \(to mlip-pack, when you pack the source", line)[1]
    mlip("pack", "a.xyz", *flags.split(), "-o", "good.h5", folder=tmp_path)
    mlip("train", "good.h5", *QUICK, folder=tmp_path)


# ---- Energies ----


def test_hartree_and_rydberg_are_both_named(train, hot):
    line = message(train(scaled(hot[:30], **ATOMIC_UNITS), check=False))
    named = re.findall(r"--energy-unit (\S+) --forces-unit \1/bohr --stress-unit \1/bohr\^3", line)
    assert sorted(named) == ["Hartree", "Ry"] and line.count("--energy-unit") == 2


@pytest.mark.parametrize("n_calm, n_hot, rattle", [(13, 9, 0.2), (14, 8, 0.15)])
def test_frames_that_a_wrong_unit_makes_wild_are_not_just_left_out(train, n_calm, n_hot, rattle):
    frames = copper(n_calm, 7, rattle=0.04) + copper(n_hot, 8, rattle=rattle)
    line = message(train(scaled(frames, energy=units.mol / units.kJ), check=False))
    assert "give --energy-unit kJ/mol --forces-unit eV/A" in line


def test_many_wild_frames_stop_the_run_though_no_unit_explains_them(train, hot):
    failed = [changed(atoms, forces=np.full((16, 3), 1e5)) for atoms in hot[:5]]
    assert "5 of the 20 frames" in message(train(failed + hot[5:20], check=False))
