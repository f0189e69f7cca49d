"""What a file's labels mean: their names, units, signs, weights and masks."""

import gzip
import os
import re
import shutil
import struct
from contextlib import nullcontext
from pathlib import Path

import ase.io
import h5py
import numpy as np
import pytest
from ase import Atoms, units
from ase.calculators.singlepoint import SinglePointCalculator
from mlip_native import MLIPCalculator, MLIPError
from support import POTENTIALS, ROOT, errors, message, mlip, weights

COPPER = POTENTIALS / "Cu.mlip"
QUICK = "--preset fast --cutoff 4 --epochs 2 --valid-fraction 0".split()
STRESS = '"0.1 0.2 0.3 0 0 0"'


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def frame(header="energy=-7", *, side=4, species=("Cu", "Cu"), **columns):
    """Two atoms. Each column is given by its x component on the first."""
    names = "".join(f":{name}:R:3" for name in columns)
    rows = ["".join(f" {sign * value} 0 0" for value in columns.values()) for sign in (1, -1)]
    return (
        f'2\nLattice="{side} 0 0 0 {side} 0 0 0 {side}" Properties=species:S:1:pos:R:3{names} {header}\n'
        f"{species[0]} 0 0 0{rows[0]}\n{species[1]} {side / 2} {side / 2} 0.1{rows[1]}\n"
    )


def pack(texts, *options, **settings):
    names = [f"{k}.xyz" for k in range(len(texts))]
    for name, text in zip(names, texts, strict=True):
        Path(name).write_text(text)
    return mlip("pack", *names, "-o", "out.h5", *options, **settings)


def labels(*texts, options=""):
    """Of each frame: the energy, the first force, and the stress xx in a cell of 4 Å. None is not given."""
    pack(texts, *options.split())
    with h5py.File("out.h5") as file:
        table = [
            file["frames"]["energy"],
            file["atoms"]["force"][::2, 0],
            file["frames"]["virial"][:, 0] / -64,
        ]
    return [
        tuple(None if np.isnan(value) else pytest.approx(value) for value in row)
        for row in np.transpose(table)
    ]


def refusal(*texts, options=""):
    return message(pack(texts, *options.split(), check=False))


# ---- Names ----


def test_each_file_finds_its_own_keys():
    files = frame("energy=1", forces=2), frame("E1=3", forces=4), frame("E2=5", REF_forces=6)
    assert labels(*files, options="--energy-key E1,E2") == [(1, 2, None), (3, 4, None), (5, 6, None)]


def test_a_key_that_no_file_has_is_refused():
    said = refusal(frame("energy=1 E_pbe=2"), frame(), options="--energy-key E_pbee")
    assert re.search("no frame has E_pbee, here or in the other files .*E_pbe", said)


def test_a_file_with_the_users_key_never_falls_back():
    assert labels(frame("energy=1") + frame("energy=1 E1=2"), options="--energy-key E1") == [
        (None, None, None),
        (2, None, None),
    ]


@pytest.mark.parametrize("form", ["dft_{}", "REF_{}", "pbe_{}", "{}_scan"])
@pytest.mark.parametrize("given", ["energy", "forces"])
def test_a_key_brings_the_other_labels_of_its_calculation(form, given):
    header = f'energy=9 stress="9 9 9 0 0 0" {form.format("energy")}=1 {form.format("stress")}={STRESS}'
    text = frame(header, forces=9, **{form.format("forces"): 2})
    assert labels(text, options=f"--{given}-key {form.format(given)}") == [(1, 2, 0.1)]


def test_predictions_do_not_fill_in_for_missing_labels():
    Path("in.xyz").write_text(frame("energy=1", forces=2) + frame("energy=3"))
    mlip("eval", COPPER, "in.xyz", "-o", "both.xyz")
    both = Path("both.xyz").read_text()
    assert "both energy and REF_energy" in refusal(both)
    assert labels(both, options="--energy-key REF_energy") == [(1, 2, None), (3, None, None)]
    said = refusal(frame("energy=1 E1=2", forces=3), options="--energy-key E1")
    assert "forces may be of another calculation than E1; confirm with --forces-key forces" in said


def test_selected_frames_have_no_labels_until_they_are_labelled_again(committee):
    mlip("eval", committee, committee.parent / "test.xyz", "--select", 3, "-o", "picked.xyz")
    assert all(atoms.calc is None and "REF_energy" not in atoms.info for atoms in ase.io.iread("picked.xyz"))
    assert "no energy" in message(mlip("train", "picked.xyz", check=False))
    mlip("eval", committee, "picked.xyz", "-o", "labelled.xyz")
    assert "energies on 3, forces on 3 and virials on 3" in mlip("pack", "labelled.xyz", "-o", "a.h5").stdout


def test_a_column_that_may_be_the_forces_is_named():
    assert "use --forces-key pbe_f, or --forces-key none" in refusal(frame(velocities=1, pbe_f=2))
    assert labels(frame(velocities=1, momenta=1, initial_magmoms=1)) == [(-7, None, None)]


def test_labels_under_unknown_names_are_not_lost_in_packing():
    assert "no energy under a usual name" in refusal(frame("E_pbe=-7.5"))
    assert labels(frame("")) == [(None, None, None)]


def test_types_are_no_atomic_numbers():
    types = frame(species=(2, 1))
    assert "name types 1 to 2 with mlip-convert --elements" in refusal(types)
    for text, options in (
        (types, "--elements In,P"),
        (frame(species=(15, 49)), ""),
        (frame(species=("P1", "In_a")), ""),
    ):
        pack([text], *options.split())
        with h5py.File("out.h5") as file:
            assert list(file["atoms"]["number"]) == [15, 49]


def test_ases_matrices_and_charges_are_read():
    atoms = Atoms("Cu2", [[0, 0, 0], [2, 2, 0]], cell=[4, 4, 4], pbc=True)
    atoms.calc = SinglePointCalculator(atoms, energy=1, charges=[0.25, -0.25])
    atoms.info["REF_stress"] = np.diag([0.1, 0.2, 0.3])
    ase.io.write("in.xyz", atoms)
    assert labels(Path("in.xyz").read_text()) == [(1, None, 0.1)]
    with h5py.File("out.h5") as file:
        assert list(file["atoms"]["charge"]) == [0.25, -0.25]


# ---- Units and signs ----

RY, FORCE = units.Rydberg, units.Hartree / units.Bohr


@pytest.mark.parametrize(
    "header, options, expected",
    [
        (f"stress={STRESS}", "--forces-unit Hartree/bohr", (1, 2 * FORCE, 0.1)),
        (f"stress={STRESS}", "--energy-unit Ry", (RY, 2 * RY, 0.1 * RY)),
        (f"stress={STRESS}", "--energy-unit Ry --forces-unit eV/Å --stress-unit eV/Å³", (RY, 2, 0.1)),
        (f"virial={STRESS}", "--energy-unit Ry --forces-unit ev/a --stress-unit eV/A^3", (RY, 2, -0.1 / 64)),
        (f"stress={STRESS}", "--stress-unit Ry/bohr^3", (1, 2, 0.1 * RY / units.Bohr**3)),
        (f"stress={STRESS}", "--stress-unit kbar --stress-sign vasp", (1, 2, -0.01 * units.GPa)),
        (f"virial={STRESS}", "--virial-sign plus --forces-are-gradients", (1, -2, 0.1 / 64)),
        (f"virial={STRESS}", "--stress-key virial", (1, 2, 0.1)),
        (f"stress={STRESS} energy_unit=Ry stress_unit=GPa", "", (RY, 2 * RY, 0.1 * units.GPa)),
        ("energy_unit=Ry", "--energy-unit eV", (1, 2, None)),
    ],
)
def test_units_and_signs_can_be_declared(header, options, expected):
    assert labels(frame(f"energy=1 {header}", forces=2), options=options) == [expected]


def test_options_that_mend_nothing_are_refused():
    assert '--forces-unit is "GPa"' in refusal(frame(), options="--forces-unit GPa")
    pack([frame(forces=1)])
    assert "packed data are fixed" in message(
        mlip("eval", COPPER, "out.h5", "--stress-sign", "vasp", check=False)
    )


def test_a_large_stress_is_refused_only_if_the_atoms_cannot_have_it():
    header = 'energy=1 stress="-30 -30 -30 0 0 0"'
    assert "too large for eV/Å³" in refusal(frame(header))
    assert labels(frame(header), options="--stress-unit eV/A^3") == [(1, None, -30)]
    assert labels(frame(header, forces=2000)) == [(1, 2000, -30)]
    assert "virials on 1" in pack([frame(header, side=1.6)]).stdout


def test_training_keeps_the_virial_when_the_stress_is_ignored(data):
    frames = ase.io.read(data / "test.xyz", ":")
    for atoms in frames:
        atoms.info["virial"] = -atoms.get_volume() * atoms.get_stress(voigt=False)
        atoms.calc.results["stress"] *= -1
    ase.io.write("a.xyz", frames)
    assert "virials on 8 (virial)" in mlip("train", "a.xyz", *QUICK, "--stress-key", "none").stdout


# ---- Weights and state ----


def trained(name, frames, *options):
    ase.io.write(f"{name}.xyz", frames)
    mlip("train", f"{name}.xyz", *QUICK, *options, "--out", name)
    return weights(Path(name))


def test_a_label_of_weight_zero_is_as_good_as_absent(data):
    absent, marked = ase.io.read(data / "test.xyz", ":"), ase.io.read(data / "test.xyz", ":")
    for k, name in enumerate(("forces", "stress", "energy")):
        del absent[k].calc.results[name]
        marked[k].calc.results[name] = marked[k].calc.results[name] * 0 + 3
        marked[k].info[f"config_{name}_weight"] = 0
    np.testing.assert_array_equal(trained("marked", marked), trained("absent", absent))
    potential = "absent/best.mlip"
    assert errors(potential, "marked.xyz") == errors(potential, "absent.xyz")


@pytest.mark.parametrize("key, option", [("energy", "energy"), ("virials", "virial")])
def test_a_labels_weight_multiplies_its_term(data, key, option):
    frames = ase.io.read(data / "test.xyz", ":")
    plain, doubled = (trained(str(weight), frames, f"--{option}-weight", weight) for weight in (1, 2))
    for atoms in frames:
        atoms.info[f"config_{key}_weight"] = 2
    found = trained("keys", frames, f"--{option}-weight", 1)
    assert np.abs(found - doubled).max() < 0.01 * np.abs(found - plain).max()


def test_charge_and_spin_can_be_ignored():
    Path("in.xyz").write_text(frame("energy=1 total_charge=1 spin=2"))
    for options, expected in ([], (1, 2)), (["--ignore-charge-and-spin"], (np.nan, np.nan)):
        mlip("pack", "in.xyz", "-o", "out.xyz", *options)
        mlip("pack", "out.xyz", "-o", "out.h5")
        with h5py.File("out.h5") as file:
            np.testing.assert_equal(file["frames"][0][["charge", "multiplicity"]].tolist(), expected)


# ---- Packed data ----


def test_masked_forces_stay_masked_when_unpacked():
    masked = frame(forces=1).replace(":R:3 ", ":R:3:move_mask:L:1 ").replace("1 0 0\n", "1 0 0 T\n")
    pack([masked.replace(" 1 0 0 T", " 0 0 0 F")])
    mlip("pack", "out.h5", "-o", "again.xyz")
    assert labels(Path("again.xyz").read_text()) == [(-7, None, None)]
    assert ase.io.read("again.xyz").get_forces()[1, 0] == -1


@pytest.mark.parametrize("command", [f"eval {COPPER}", "train", "train --memory 0"])
def test_packed_data_is_checked_against_its_digest(command):
    pack([frame("energy=-7.123 config_type=what?", forces=1)])
    content = bytearray(Path("out.h5").read_bytes())
    content[content.index(struct.pack("<d", -7.123))] ^= 1
    Path("out.h5").write_bytes(content)
    assert "out.h5: its frames do not match its digest" in message(
        mlip(*command.split(), "out.h5", check=False)
    )


def test_both_versions_of_data_sets_open_whole():
    """These values must never change."""
    for version in 1, 2:
        mlip("pack", ROOT / f"tests/formats/dataset_v{version}.h5", "-o", f"{version}.h5")
    with h5py.File(ROOT / "tests/formats/dataset_v1.h5") as old, h5py.File("1.h5") as new:
        assert old["atoms"][:].tobytes() == new["atoms"][:].tobytes()
        for name in set(old["frames"].dtype.names) - {"line"}:
            np.testing.assert_array_equal(new["frames"][name], old["frames"][name])
        assert (new["frames"]["label_weights"] == 1).all()
    with h5py.File("2.h5") as file:
        assert file["frames"]["energy"].tolist() == [-7.5]
        assert file["frames"]["label_weights"].tolist() == [[2, 0.5, 0, 1]]


def test_a_run_of_the_first_release_resumes_on_keys_that_it_did_not_read():
    mlip("pack", ROOT / "tests/formats/dataset_v1.h5", "-o", "a.xyz")
    Path("a.xyz").write_text(Path("a.xyz").read_text().replace(" pbc=", " config_energy_weight=2 pbc="))
    os.mkdir("run")
    shutil.copy(ROOT / "tests/formats/checkpoint_v1.h5", "run/checkpoint.h5")
    assert "with 5 epochs finished" in mlip("train", "a.xyz", "-o", "run", "--epochs", 6).stdout
    Path("a.xyz").write_text(Path("a.xyz").read_text().replace(" config_energy_weight=2", ""))
    assert "has changed" in message(mlip("train", "a.xyz", "-o", "run", check=False))


@pytest.mark.parametrize(
    "info, charges, cause",
    [
        ({}, [-0.6, -0.41], "another total charge"),
        ({"charge": 0}, [-0.6, -0.4], "initial_charges sum to -1"),
        ({"charge": 0, "total_charge": 1}, None, "disagree"),
        ({"spin": 2, "multiplicity": 1}, None, "disagree"),
        ({"spin": 0, "mult": 1, "charge": 0, "total_charge": 0}, [0.3, -0.3], None),
    ],
)
def test_a_state_means_the_same_as_in_ase(info, charges, cause):
    atoms = Atoms("Cu2", [[0, 0, 0], [2.3, 0, 0]], info=info, charges=charges)
    ase.io.write("state.xyz", atoms)
    done = mlip("eval", COPPER, "state.xyz", "-o", "out.xyz", check=not cause)
    with pytest.raises(MLIPError) if cause else nullcontext():
        MLIPCalculator(COPPER).get_forces(atoms)
    assert not cause or cause in message(done)

    mlip("eval", COPPER, "state.xyz", "-o", "out.xyz", "--ignore-charge-and-spin")
    kept = ase.io.read("out.xyz")
    assert {key: kept.info[f"OLD_{key}"] for key in info} == info
    assert not charges or list(kept.arrays["OLD_initial_charges"]) == charges


def test_a_gzipped_file_that_is_cut_short_is_named():
    whole = gzip.compress("".join(frame(f"energy={-k}") for k in range(200)).encode())
    Path("cut.xyz.gz").write_bytes(whole[: len(whole) // 2])
    assert "unexpected end of file" in message(mlip("pack", "cut.xyz.gz", "-o", "out.h5", check=False))


@pytest.mark.parametrize(
    ("header", "cause", "remedy"),
    [
        ("energy=-5 Energy=-7", "both energy and Energy could be", ["--energy-key", "Energy"]),
        ("energy=-0.25724525 Ha", "the energy is followed by Ha", ["--energy-unit", "hartree"]),
    ],
)
def test_a_doubtful_energy_is_refused(header, cause, remedy):
    Path("in.xyz").write_text(frame(header))
    assert cause in message(mlip("pack", "in.xyz", "-o", "out.xyz", check=False))
    mlip("pack", "in.xyz", "-o", "out.xyz", *remedy)
    assert ase.io.read("out.xyz").get_potential_energy() == pytest.approx(-7, abs=1e-5)


def test_errors_of_only_some_frames_are_announced():
    Path("in.xyz").write_text(frame("energy=-7") + frame("dft_energy=-7"))
    assert "only 1 of 2 frames" in mlip("eval", COPPER, "in.xyz", "--energy-key", "energy").stderr
