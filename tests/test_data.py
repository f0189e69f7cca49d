"""Data in all its forms, and what the trainer makes of it."""

import gzip
import itertools
import os
import re
import subprocess

import ase.io
import h5py
import numpy as np
import pytest
from ase import Atoms, units
from ase.calculators.singlepoint import SinglePointCalculator
from ase.constraints import FixAtoms
from mlip_native import MLIPCalculator, MLIPError, Potential
from support import BIN, SMALL_MODELS, errors, message, mlip, weights

QUICK = "--preset fast --cutoff 4 --epochs 2".split()


@pytest.fixture
def frames(data):
    return ase.io.read(data / "test.xyz", ":")


def train_on(frames, folder, *options, **settings):
    ase.io.write(folder / "a.xyz", frames)
    return mlip("train", "a.xyz", *QUICK, *options, folder=folder, **settings)


def test_gzipped_packed_and_streamed_data_train_alike(data, tmp_path):
    (tmp_path / "a.xyz.gz").write_bytes(gzip.compress((data / "test.xyz").read_bytes()))
    mlip("pack", "a.xyz.gz", "-o", "a.h5", folder=tmp_path)
    ways = [[data / "test.xyz"], ["a.xyz.gz"], ["a.h5"], ["a.h5", "--memory", 0], ["a.xyz.gz", "--memory", 0]]
    for k, way in enumerate(ways):
        assert ("streamed" in mlip("train", *way, *QUICK, "-o", k, folder=tmp_path).stdout) == (k > 2)
        np.testing.assert_array_equal(weights(tmp_path / str(k)), weights(tmp_path / "0"))


def test_memory_does_not_grow_with_streamed_data(data, tmp_path):
    peaks = []
    for copies in 4, 200:  # 45 MB of atoms
        mlip("pack", *[data / "train.xyz"] * copies, "-o", f"{copies}.h5", folder=tmp_path)
        options = (
            f"{copies}.h5 --memory 0 --preset fast --cutoff 2 --channels 8 "
            "--l-max 1 --set hidden=8 --epochs 1 --batch-atoms 1024"
        )
        process = subprocess.Popen(
            [BIN / "mlip-train", *options.split()], cwd=tmp_path, stdout=subprocess.PIPE
        )
        peak = 0
        while process.poll() is None:
            with open(f"/proc/{process.pid}/status") as status:
                peak = max([peak, *map(int, re.findall(r"VmHWM:\s*(\d+)", status.read()))])
            os.sched_yield()
        assert process.returncode == 0
        peaks.append(peak)
    assert 0 < peaks[1] < peaks[0] + 8000  # kB


def test_units_can_be_declared(potential, data, frames, tmp_path):
    for atoms in frames:
        results = atoms.calc.results
        atoms.set_cell(atoms.cell / units.Bohr, scale_atoms=True)
        labels = {
            "energy": results["energy"] / units.Hartree,
            "forces": results["forces"] * units.Bohr / units.Hartree,
        }
        atoms.calc = SinglePointCalculator(atoms, stress=results["stress"] / units.GPa, **labels)
    ase.io.write(tmp_path / "au.xyz", frames)
    found = errors(
        potential, tmp_path / "au.xyz", *"--energy-unit hartree --length-unit bohr --stress-unit GPa".split()
    )
    assert_same_errors(found, errors(potential, data / "test.xyz"))


def assert_same_errors(found, expected, keys=("frames", "energy_mae", "force_mae", "stress_mae")):
    assert [found[key] for key in keys] == pytest.approx([expected[key] for key in keys], rel=2e-3)


def test_missing_labels_are_masked_and_counted(frames, tmp_path):
    del frames[0].calc.results["forces"]
    frames[1].calc.results["stress"] *= 0
    frames[2].set_constraint(FixAtoms(range(10)))
    frames[2].calc.results["forces"][:10] = 0
    output = train_on(frames, tmp_path, "--valid-fraction", 0).stdout
    assert "energies on 8 (energy), forces on 7 (forces), virials on 7 (stress)" in output
    assert "ignoring 1 stresses" in output and "zeroed forces of 10 fixed atoms" in output
    calculator = MLIPCalculator(tmp_path / "a_run/best.mlip")
    misses = [calculator.get_forces(atoms) - atoms.calc.results["forces"] for atoms in frames[1:]]
    misses[1] = misses[1][10:]
    assert errors(tmp_path / "a_run/best.mlip", tmp_path / "a.xyz")["force_mae"] == pytest.approx(
        np.abs(np.vstack(misses)).mean(), rel=1e-4
    )


def test_duplicates_and_outliers_are_reported_first(data, tmp_path):
    frames = ase.io.read(data / "train.xyz", ":")
    frames[5].calc.results["energy"] += 640
    frames[9].calc.results["forces"][0, 0] = 900
    output = train_on([*frames, frames[2]], tmp_path).stdout.split("Progress")[0]
    assert re.search(r"repeat a training structure: 1\n.*\(frame 65\) is .*\(frame 3\)", output)
    assert re.search(
        r"\(frame 6\): \+(9\.\d+|10[.\d]*) eV/atom from the median.*\n.*\(frame 10\): a force of 900", output
    )


def test_validation_is_held_out_in_blocks_of_every_type_and_spares_rare_elements(tmp_path):
    frames = []
    for k in range(1000):
        atoms = Atoms(
            "CO" if k != 500 else "CN",
            [[0, 0, 0], [1 + k / 1000, 0, 0]],
            info={"config_type": f"{k // 100} {k % 100:02}"[: 1 if k > 99 else 4]},
        )
        atoms.calc = SinglePointCalculator(atoms, energy=k / 1000)
        frames.append(atoms)
    table = train_on(frames, tmp_path, "--valid-fraction", 0.5).stdout.split("Validation errors")[1]
    rows = re.findall(r"^  (\d)( \d\d)? +(\d+) ", table, re.MULTILINE)
    assert {kind for kind, _, _ in rows} == set("0123456789")
    held = [int(place) for _, place, _ in rows if place]
    assert np.count_nonzero(np.diff(held) > 1) <= 2 < len(held) / 10
    assert Potential.load(tmp_path / "a_run/best.mlip").numbers == [6, 7, 8]


def dimers(formulas):
    """Each formula is also its frames' type, so that the log tells which were held out."""
    frames = [Atoms(formula, [[0, 0, 0], [1.3 + k / 500, 0, 0]]) for k, formula in enumerate(formulas)]
    for atoms in frames:
        atoms.info["config_type"] = str(atoms.symbols)
        atoms.calc = SinglePointCalculator(atoms, energy=-atoms.get_distance(0, 1))
    return frames


def held_types(frames, folder, *options, **settings):
    table = train_on(frames, folder, *options, **settings).stdout.split("Validation errors")[1]
    return {kind: int(count) for kind, count in re.findall(r"^  ([A-Z]\w*) +(\d+) ", table, re.MULTILINE)}


@pytest.mark.parametrize("ranks", [1, 2])
def test_another_frame_is_held_out_for_the_only_one_of_two_elements(tmp_path, ranks):
    common = ["C2", "N2", "O2", "F2", "B2"]
    rare = ["CN", "CO", "CF", "CB", "NO", "NF", "NB", "OF", "OB", "FB"]
    formulas = [each for k, kind in enumerate(common) for each in [*[kind] * 6, *rare[2 * k : 2 * k + 2]]]
    held = held_types(dimers(formulas), tmp_path, "--valid-fraction", 0.5, ranks=ranks)
    assert set(held) == set(common)
    assert sum(held.values()) == 20


def test_frames_are_held_out_even_if_each_has_its_own_two_elements(tmp_path):
    formulas = map("".join, itertools.combinations("BCNOFPS", 2))
    assert sum(held_types(dimers(formulas), tmp_path, "--valid-fraction", 0.2).values()) == 4


def test_an_untagged_lone_atom_is_data(frames, tmp_path):
    atom = Atoms("C")
    atom.calc = SinglePointCalculator(atom, energy=-2)
    assert "its lone atom" not in train_on([*frames, atom], tmp_path).stdout


@pytest.fixture
def ions(tmp_path):
    """AIMNet2's HDF5: water of three charges, with an energy and partial charges that follow it."""
    random = np.random.default_rng(1)
    charge = random.integers(-1, 2, 60)
    with h5py.File(tmp_path / "ions.h5", "w") as file:
        file["003/numbers"] = np.tile([8, 1, 1], (60, 1)).astype("i1")
        file["003/coord"] = np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0]]) + random.normal(0, 0.03, (60, 3, 3))
        file["003/charge"], file["003/energy"] = charge, -10.0 + charge
        file["003/charges"] = np.outer(charge, [0.6, 0.2, 0.2]) + np.array([-0.6, 0.3, 0.3])
    return tmp_path / "ions.h5"


def test_charged_frames_need_a_model_that_takes_them(ions, tmp_path):
    assert "use --model acenet" in message(
        mlip("train", ions, "--model", "schnet", folder=tmp_path, check=False)
    )
    options = SMALL_MODELS["aimnet2"] + " --epochs 60 --batch-atoms 24 --learning-rate 0.01"
    assert "Coulomb    ewald" in mlip("train", ions, *options.split(), folder=tmp_path).stdout
    water = Atoms(
        "OHH", [[0, 0, 0], [1, 0, 0], [0, 1, 0]], calculator=MLIPCalculator(tmp_path / "ions_run/best.mlip")
    )
    with pytest.raises(MLIPError, match="has no total charge"):
        water.get_potential_energy()
    for charge in -1, 1:
        water.info["charge"] = charge
        assert water.get_potential_energy() == pytest.approx(-10 + charge, abs=0.15)
        np.testing.assert_allclose(
            water.get_charges(), charge * np.array([0.6, 0.2, 0.2]) + [-0.6, 0.3, 0.3], atol=0.05
        )
