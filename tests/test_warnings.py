"""Warnings of atoms that the potential may not know how to treat, through each interface."""

import re
import warnings

import ase.io
import pytest
from ase import Atoms
from ase.build import bulk, molecule
from mlip_native import MLIPCalculator, Potential
from support import POTENTIALS, ROOT, lammps, mlip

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


def test_one_bad_structure_hides_no_other():
    def dimer(symbols, distance):
        return Atoms(symbols, [[0, 0, 0], [distance, 0, 0]])

    frames = [dimer("Si2", 0.3), dimer("Ti2", 1.2), dimer("Ti2", 2.5), dimer("OH", 0.5), hydroxyl(0.5)]
    assert [
        re.search(r"structure (\d)", line)[1] for line in said(MLIPCalculator(IMPORTED), *frames)
    ] == list("0134")


def test_the_worst_pair_is_named_across_a_boundary_and_among_many():
    atoms = bulk("Si", cubic=True, a=4.2).repeat(2)  # every bond is a little too short
    atoms.positions[5] = atoms.positions[0] + atoms.cell[1] - [0, 0.7, 0]
    (warning,) = said(MLIPCalculator(POTENTIALS / "Si.mlip"), atoms)
    assert set(re.search(r"atoms (\d+) and (\d+) \(Si and Si\) are 0.700", warning).groups()) == {"0", "5"}
    assert "closer than any that the training data covers" in warning


def test_only_pairs_that_occur_are_strangers(ethanol_potential):
    calculator = MLIPCalculator(ethanol_potential)
    assert not said(calculator, molecule("CH3CH2OH"), two_ethanols(5.01))
    (warning,) = said(calculator, two_ethanols(4.5))
    assert "(O and O) are 4.500 Angstrom apart, but O and O were never neighbours" in warning
    assert not said(calculator, two_ethanols(4))


def test_mlip_eval_names_the_frame(tmp_path):
    ase.io.write(tmp_path / "frames.xyz", [hydroxyl(r) for r in (1, 0.4, 0.5)])
    line, total = mlip("eval", IMPORTED, "frames.xyz", "-o", "out.xyz", folder=tmp_path).stderr.splitlines()
    assert "2 of 3 frames" in total
    assert "frame 2" in line and "0.400 Angstrom" in line
    assert set(re.search(r"atoms (\d) and (\d)", line).groups()) == {"2", "3"}


def said_by_lammps(potential, atoms, commands, folder, ranks=1):
    elements = sorted(set(atoms.symbols))
    ase.io.write(folder / "atoms.data", atoms, "lammps-data", specorder=elements, masses=True)
    setup = "plugin load mlipplugin.so\nunits metal\nread_data atoms.data\npair_style mlip sample 0\n"
    done = lammps(f"{setup}pair_coeff * * {potential} {' '.join(elements)}\n{commands}\n", folder, ranks)
    return re.findall("^WARNING: pair_style mlip(.*)", done.stdout, re.MULTILINE)


@pytest.mark.parametrize("ranks", [1, 3])
def test_lammps_names_the_pair_once_and_again_when_it_closes_in(tmp_path, ranks):
    atoms = bulk("Si", cubic=True, a=5.47).repeat((3, 2, 2))
    atoms.positions[1] = atoms.positions[0] - [1.5, 0, 0]  # across the boundary, and so on another rank
    atoms.wrap()
    commands = "run 2\nrun 0\ngroup one id 2\nfix push one move linear 110 0 0 units box\nrun 7"
    found = said_by_lammps(POTENTIALS / "Si.mlip", atoms, commands, tmp_path, ranks)
    pattern = (
        r", step (\d): atoms (?:1 and 2|2 and 1) \(Si and Si\) are (\S+) Angstrom apart, closer than any"
    )
    assert [re.match(pattern, line).groups() for line in found] == [
        ("0", "1.500"),
        ("5", "1.170"),
        ("8", "0.840"),
    ]


def test_lammps_names_only_strangers_that_meet(ethanol_potential, tmp_path):
    for gap, count in (5.5, 0), (4.5, 1):
        atoms = two_ethanols(gap)
        atoms.center(vacuum=8)
        atoms.pbc = True
        found = said_by_lammps(ethanol_potential, atoms, "run 2", tmp_path, ranks=2)
        assert sum("O and O were never neighbours" in line for line in found) == count == len(found)


def test_a_changing_box_is_warned_of_if_pressures_are_unknown(tmp_path):
    potential = Potential.load(POTENTIALS / "Si.mlip")
    potential.provenance = {"knows_pressure": False}
    potential.save(tmp_path / "one_volume.mlip")
    atoms = bulk("Si", cubic=True, a=5.4).repeat(2)
    for path, count in (POTENTIALS / "Si.mlip", 0), (tmp_path / "one_volume.mlip", 1):
        assert not said_by_lammps(path, atoms, "fix md all nve\nrun 20", tmp_path)
        found = said_by_lammps(path, atoms, "fix md all nph iso 0 0 0.1 ptemp 300\nrun 20", tmp_path, ranks=2)
        assert sum("pressures are unknown" in line for line in found) == count

        calculator = MLIPCalculator(path)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            calculator.get_forces(bulk("Si", a=5.4))
            calculator.get_forces(atoms)
            assert not [warning for warning in caught if warning.category is UserWarning]
            for a in 5.45, 5.5:
                calculator.get_stress(bulk("Si", a=a))
        assert sum("pressures are unknown" in str(warning.message) for warning in caught) == count


def test_interpreted_formulas_are_announced(silicon, monkeypatch):
    path = silicon.parent / "test.xyz"
    monkeypatch.setenv("MLIP_SIMD", "portable")
    assert mlip("eval", silicon, path, "--device", "cpu").stderr.count("formulas are interpreted") == 1
    with pytest.warns(UserWarning, match="formulas are interpreted"):
        MLIPCalculator(silicon, device="cpu").get_forces(ase.io.read(path))
