"""mlip-convert: other programs' files give the right frames, and lose nothing."""

import bz2
import gzip
import lzma
import os
import random
from collections import Counter
from pathlib import Path

import ase.db
import ase.io
import dft_logs
import h5py
import numpy as np
import pytest
from ase import Atoms, units
from ase.calculators.singlepoint import SinglePointCalculator
from ase.constraints import FixAtoms, FixCartesian
from mlip_native import MLIPError
from mlip_native.convert.frames import Dropped, Job
from mlip_native.convert.main import read_input
from support import message, mlip

# By code, what its log holds besides energies, forces and the charge.
CODES = {
    "outcar": "cell stress spin",
    "vasprun": "cell stress spin fixed",
    "espresso": "cell stress spin fixed",
    "cp2k": "cell stress spin",
    "castep": "cell stress fixed",
    "aims": "cell fixed",
    "gaussian": "spin",
    "orca": "spin",
    "gpaw": "cell stress",
    "siesta": "cell stress",
    "abinit": "cell stress",
    "qbox": "cell stress",
    "ml_ab": "cell stress",
}
RUNS = dft_logs.steps_of("SiCO", 1), dft_logs.steps_of("GeNS", 2)
GOOD = [step for run in RUNS for step in run if step.converged]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def converted(name, *options, form=None, elements=()):
    """The frames and what was dropped. It does the command's work, without starting another Python."""
    dropped = Counter()
    Path("scratch").mkdir(exist_ok=True)
    path = read_input(Path(name), form, Job(Path("scratch"), list(elements)), Path("scratch/0.xyz"), dropped)
    if not path:
        return [], dropped
    mlip("pack", path, "-o", "out.xyz", *options)
    return ase.io.read("out.xyz", ":"), dropped


def log_of(code):
    """Two runs of different elements, joined."""
    if code == "cp2k":
        Path("md-pos-1.xyz").write_text("".join(map(dft_logs.cp2k_trajectory, RUNS)))
    return "".join(map(getattr(dft_logs, code), RUNS))


def stress_of(atoms):
    return -atoms.info["virial"] / atoms.get_volume()


def assert_is_step(atoms, step, has):
    assert list(atoms.symbols) == list(step.atoms.symbols)
    assert atoms.pbc.all() == ("cell" in has)
    np.testing.assert_allclose(atoms.cell, step.atoms.cell * ("cell" in has), atol=1e-5)
    np.testing.assert_allclose(atoms.positions, step.atoms.positions, atol=1e-5)
    assert atoms.get_potential_energy() == pytest.approx(step.energy, abs=1e-5)
    np.testing.assert_allclose(atoms.get_forces(apply_constraint=False), step.forces, atol=1e-5)
    if "stress" in has:
        np.testing.assert_allclose(stress_of(atoms), step.stress, atol=1e-6)


@pytest.mark.parametrize("code", CODES)
def test_every_code_gives_its_converged_steps_with_their_state(code):
    Path("job").write_text(log_of(code))
    frames, dropped = converted("job")
    assert dropped == ({} if code == "ml_ab" else {Dropped.UNCONVERGED: 2})
    for atoms, step in zip(frames, GOOD, strict=True):
        assert_is_step(atoms, step, CODES[code])
        assert atoms.info.get("charge") == (None if code == "ml_ab" else 1)
        assert atoms.info.get("multiplicity") == (2 if "spin" in CODES[code] else None)
        assert [list(fixed.index) for fixed in atoms.constraints] == [[0]] * ("fixed" in CODES[code])


@pytest.mark.parametrize("code", CODES)
def test_a_log_that_is_cut_anywhere_gives_only_true_values(code):
    text, chance = log_of(code), random.Random(1)
    form = {"aims": "aims-output", "castep": "castep-castep"}.get(code)
    for _ in range(25):
        Path("job").write_text(text[: chance.randrange(len(text) // 3, len(text))])
        path = read_input(Path("job"), form, Job(Path()), Path("frames.xyz"), Counter())
        for atoms, step in zip(ase.io.read(path, ":"), GOOD, strict=False):
            np.testing.assert_allclose(atoms.positions, step.atoms.positions, atol=1e-5)
            assert atoms.calc.results["free_energy"] == pytest.approx(step.energy, abs=1e-5)
            np.testing.assert_allclose(atoms.calc.results.get("forces", step.forces), step.forces, atol=1e-5)


def test_steps_whose_geometry_is_not_known_are_dropped():
    Path("cp2k.out").write_text(dft_logs.cp2k(RUNS[0]))
    frames, dropped = converted("cp2k.out")
    assert (len(frames), dropped[Dropped.NO_GEOMETRY]) == (1, 2)
    Path("big.log").write_text(dft_logs.gaussian(RUNS[0]).replace("Input orientation", "Distance matrix"))
    assert converted("big.log") == ([], {Dropped.TURNED: 3, Dropped.UNCONVERGED: 1})


def test_what_vasps_force_field_predicts_is_no_label():
    guess = " POSITION   TOTAL-FORCE (eV/Angst) (ML)\n" + "1.0 1.0 1.0 1.0 1.0 1.0\n" * 3
    guess += "  free  energy ML TOTEN  = 1.0 eV\n"
    Path("OUTCAR").write_text(
        dft_logs.outcar(RUNS[0][:1]).replace("--- Iteration", 3 * guess + "--- Iteration", 1)
    )
    (atoms,), dropped = converted("OUTCAR")
    assert_is_step(atoms, GOOD[0], "cell stress")
    assert dropped == {Dropped.PREDICTED: 2}


@pytest.mark.parametrize(
    "commands, last_changes",
    [("", (1e-6, 1e-4)), ("[qbox] <cmd>set scf_tol 1.e-7</cmd>", (2e-8, 1e-6))],
    ids=["fixed iterations", "scf_tol"],
)
def test_qbox_is_judged_by_the_energies_of_its_iterations(commands, last_changes):
    Path("md.r").write_text(dft_logs.qbox(RUNS[0], commands, last_changes))
    frames, dropped = converted("md.r")
    assert dropped == {Dropped.UNCONVERGED: 1}
    for atoms, step in zip(frames, GOOD[:3], strict=True):
        assert_is_step(atoms, step, CODES["qbox"])


def test_abacus_is_read_from_its_folder():
    Path("job/OUT.a").mkdir(parents=True)
    Path("job/INPUT").write_text("INPUT_PARAMETERS\nsuffix a\nnelec 3\n")
    Path("job/STRU").write_text(
        "ATOMIC_SPECIES\nC 12 C.upf\n\nLATTICE_CONSTANT\n1.88973\n\nLATTICE_VECTORS\n4 0 0\n0 4 0\n0 0 4\n\n"
        "ATOMIC_POSITIONS\nDirect\n\nC\n0\n1\n0.5 0 0 0 0 0\n"
    )
    log = Path("job/OUT.a/running_scf.log.gz")
    log.write_bytes(gzip.compress(b" total electron number of element C = 4\n final etot is -5.5 eV\n"))
    (atoms,), _ = converted("job")
    assert (atoms.get_potential_energy(), atoms.info["charge"], len(atoms.constraints)) == (-5.5, 1, 1)
    log.write_bytes(gzip.compress(b" !! convergence has not been achieved @_@\n"))
    assert converted(log) == ([], {Dropped.UNCONVERGED: 1})


# ---- Sets of frames ----

FRAMES = [step for step in RUNS[0] if step.converged]


def as_atoms(step):
    atoms = step.atoms.copy()
    atoms.calc = SinglePointCalculator(atoms, energy=step.energy, forces=step.forces, stress=step.stress)
    return atoms


def virial_of(step):
    return -step.atoms.get_volume() * step.stress


def write_cfg(path):
    with open(path, "w", newline="\r\n") as file:
        for step in FRAMES:
            file.write("BEGIN_CFG\n Size\n 3\n Supercell\n" + dft_logs.lines("{1}", step.atoms.cell))
            file.write(" AtomData: id type cartes_x cartes_y cartes_z fx fy fz\n")
            file.write(dft_logs.lines("{0} {1} {2} {3}", range(3), step.atoms.positions, step.forces))
            file.write(f" Energy\n {step.energy}\n PlusStress: xx yy zz yz xz xy\n")
            print(*virial_of(step).flat[[0, 4, 8, 5, 2, 1]], "\n Feature EFS_by VASP\nEND_CFG\n", file=file)


def write_deepmd(path):
    """With kinds for elements."""
    (path / "set.000").mkdir(parents=True)
    (path / "type.raw").write_text("0\n1\n2\n")
    (path / "type_map.raw").write_text("Si1\nC_a\nO\n")
    columns = [(s.atoms.cell.array, s.atoms.positions, s.energy, s.forces, virial_of(s)) for s in FRAMES]
    for name, values in zip(
        ("box", "coord", "energy", "force", "virial"), zip(*columns, strict=True), strict=True
    ):
        np.save(path / f"set.000/{name}.npy", np.reshape(values, (len(FRAMES), -1)))


def write_npz(path):
    atoms, energies, forces, stresses, _ = zip(*FRAMES, strict=True)
    structure = {"z": atoms[0].numbers, "R": [a.positions for a in atoms], "cell": atoms[0].cell.array}
    np.savez(path, **structure, E=energies, force=forces, stress=stresses, e_unit="eV")


def write_with_ase(path):
    ase.io.write(path, list(map(as_atoms, FRAMES)))


WRITERS = {
    "a.cfg": write_cfg,
    "deepmd": write_deepmd,
    "a.npz": write_npz,
    "a.db": write_with_ase,
    "a.traj": write_with_ase,
    "a.xyz": write_with_ase,
    "OUTCAR": lambda path: path.write_text(dft_logs.outcar(RUNS[0]), newline="\r\n"),
}


@pytest.mark.parametrize("name", WRITERS)
def test_plain_and_compressed_files_give_their_labels(name):
    path = Path(name)
    WRITERS[name](path)
    elements = ["Si", "C", "O"] * (name == "a.cfg")
    for atoms, step in zip(converted(path, elements=elements)[0], FRAMES, strict=True):
        assert_is_step(atoms, step, "cell stress")
    plain = Path("out.xyz").read_bytes()
    for ending, module in (".gz", gzip), (".bz2", bz2), (".XZ", lzma):
        for file in path.rglob("*.[rn][ap][wy]") if path.is_dir() else [path]:
            Path("packed", file.parent).mkdir(parents=True, exist_ok=True)
            Path("packed", f"{file}{ending}").write_bytes(module.compress(file.read_bytes()))
        converted(f"packed/{name}" + ending * path.is_file(), elements=elements)
        assert Path("out.xyz").read_bytes() == plain


def packed(path):
    with h5py.File(path) as file:
        return file["frames"][:].tobytes(), file["atoms"][:].tobytes()


def random_frames(chance):
    """Under any of the usual names, with any of the things that change a frame's meaning."""
    prefix, frames = chance.choice(["", "REF_", "dft_"]), []
    for _ in range(6):
        count = chance.integers(2, 5)
        atoms = Atoms(chance.integers(1, 30, count), np.round(chance.normal(0, 3, (count, 3)), 8))
        atoms.set_cell(np.diag([7, 8, 9]) + chance.normal(0, 1, (3, 3)))
        atoms.pbc = chance.random(3) < 0.7
        forces = np.round(chance.normal(0, 1, (count, 3)), 8) * (chance.random((count, 3)) < 0.7)
        labels = {
            "energy": chance.normal(),
            "forces": forces,
            "stress": chance.normal(0, 0.01, 6) * chance.integers(2),
        }
        labels = {name: value for name, value in labels.items() if name == "energy" or chance.random() < 0.8}
        if prefix:
            for name, value in labels.items():
                (atoms.arrays if name == "forces" else atoms.info)[prefix + name] = value
        else:
            atoms.calc = SinglePointCalculator(
                atoms, charges=np.round(chance.normal(0, 1, count), 8), **labels
            )
        atoms.set_constraint([None, FixAtoms([0]), FixCartesian(1, [True, False, True])][chance.integers(3)])
        facts = {"total_charge": -1, "spin": 3, "config_type": 'a "b"', "config_weight": 0.3, "note": "x=[1"}
        facts |= {"config_forces_weight": 0, "config_stress_weight": 0.1, "config_energy_weight": 2.5}
        atoms.info |= {name: value for name, value in facts.items() if chance.random() < 0.5}
        atoms.set_tags(range(count))
        frames.append(atoms)
    return frames


@pytest.mark.parametrize("seed", range(12))
def test_converting_and_then_reading_equals_reading_directly(seed):
    frames = random_frames(np.random.default_rng(seed))
    ase.io.write("direct.xyz", frames)
    options = [[], ["--energy-unit", "Ry", "--length-unit", "bohr"], ["--forces-are-gradients"]][seed % 3]
    mlip("pack", "direct.xyz", "-o", "direct.h5", *options)
    names = ["direct.xyz"]
    if frames[0].calc:  # ASE's trajectories have no columns of the user's
        ase.io.write("same.traj", frames)
        names.append("same.traj")
    for name in names:
        written, _ = converted(name, *options)
        mlip("pack", "out.xyz", "-o", "converted.h5")
        assert packed("converted.h5") == packed("direct.h5")
        for atoms, original in zip(written, frames, strict=True):
            assert atoms.info.get("note") == original.info.get("note")
            assert list(atoms.get_tags()) == list(original.get_tags())


def test_text_stays_text():
    atoms = as_atoms(FRAMES[0])
    atoms.info = {"a": "x\nenergy=5", "b": 'end "\\', "c": {"d": ['"', 1]}, "e": "", "f": np.eye(2)}
    ase.io.write("a.traj", atoms)
    (found,), _ = converted("a.traj")
    assert_is_step(found, FRAMES[0], "cell stress")
    assert [found.info[key] for key in "abc"] == ["x energy=5", atoms.info["b"], atoms.info["c"]]
    np.testing.assert_array_equal(found.info["f"], np.eye(2))


def test_a_kept_value_may_end_in_an_equals_sign():
    Path("in.xyz").write_text("1\nenergy=-1.0 hash=YWI= empty= after=1\nH 0 0 0\n")
    mlip("pack", "in.xyz", "-o", "out.xyz")
    assert ' hash=YWI= empty="" after=1' in Path("out.xyz").read_text()


def test_the_flags_of_the_labels_take_no_value():
    Path("in.xyz").write_text(
        "1\nProperties=species:S:1:pos:R:3:forces:R:3 energy=-1.0 charge=1\nH 0 0 0 1 0 0\n"
    )
    mlip("convert", "--forces-are-gradients", "--ignore-charge-and-spin", "in.xyz", "-o", "out.xyz")
    atoms = ase.io.read("out.xyz")
    assert "charge" not in atoms.info
    assert atoms.get_forces()[0, 0] == -1


def test_a_database_states_its_units():
    database = ase.db.connect("a.db")
    database.write(
        Atoms("H2", [[0, 0, 0], [1, 0, 0]]), data={"energy_U0": np.ones(1), "forces": np.ones((2, 3))}
    )
    database.metadata = {
        "_property_unit_dict": {"energy_U0": "Ha", "forces": "eV/Ang"},
        "_distance_unit": "Bohr",
    }
    (atoms,), _ = converted("a.db")
    found = atoms.get_potential_energy(), atoms.get_forces()[0, 0], atoms.positions[1, 0]
    assert found == pytest.approx((units.Hartree, 1, units.Bohr))


DUMP = """ITEM: TIMESTEP
0
ITEM: NUMBER OF ATOMS
2
ITEM: BOX BOUNDS pp pp pp
0 4
0 4
0 4
ITEM: ATOMS id type x y z fx fy fz
1 2 0 0 0 0.1 0 0
2 1 2 2 2 -0.1 0 0
"""


def test_nothing_is_invented():
    Path("md.dump").write_text(DUMP)
    with pytest.raises(MLIPError, match="name types 1 to 2 with --elements"):
        converted("md.dump")
    (atoms,), _ = converted("md.dump", "--energy-key", "none", elements=["In", "P"])
    assert (list(atoms.symbols), list(atoms.calc.results)) == (["P", "In"], ["forces"])
    ase.io.write("POSCAR", GOOD[0].atoms)
    assert converted("POSCAR")[0][0].calc is None


def test_the_command_counts_what_it_drops_and_names_empty_inputs():
    write_cfg("a.cfg")
    Path("OUTCAR").write_text(dft_logs.outcar(RUNS[0]))
    Path("failed.log").write_text(dft_logs.gaussian(RUNS[0][1:2]))
    Path("empty.out").touch()
    inputs = ["a.cfg", "OUTCAR", "failed.log", "empty.out"]
    said = mlip(
        "convert", *inputs, "--elements", "Si", "C", "O", "--energy-key", "none", "-o", "a.xyz.gz"
    ).stdout
    assert said.splitlines() == [
        "Dropped 2 unconverged steps.",
        "failed.log: it gives no frame; it has 1 unconverged steps.",
        "empty.out: it gives no frame.",
        "Wrote 6 frames to a.xyz.gz.",
        "There are energies on 0, forces on 6 and virials on 6.",
    ]


def test_errors_are_one_line_that_names_the_input():
    write_cfg("a.cfg")
    Path("junk.traj").write_text("junk")
    Path("junk").write_text("junk")
    Path("cut.gz").write_bytes(gzip.compress(log_of("outcar").encode())[:-200])
    expected = {
        "a.cfg": "it numbers its atom types; name types 0 to 2 with --elements",
        "junk.traj": "cannot read it as traj; check the file, or give --format",
        "junk": "its format is not known; give --format",
        "cut.gz": "it is damaged or cut short; copy it again",
        "absent": "No such file or directory",
    }
    for name, words in expected.items():
        with pytest.raises(MLIPError, match=f"^{name}: {words}$"):
            converted(name)
    np.savez("a.npz", z=[1, 1], R=[[[0, 0, 0], [1, 0, 0]]], E=[23.060548], F=np.zeros((1, 2, 3)))
    before = os.listdir()
    said = message(mlip("convert", "a.npz", "-o", "out.xyz", check=False))
    assert said.startswith(
        'mlip-convert: error: a.npz: its unit of energy is "not stated"; give --energy-unit'
    )
    assert os.listdir() == before
    assert converted("a.npz", "--energy-unit", "kcal/mol")[0][0].get_potential_energy() == pytest.approx(1)


def test_files_may_follow_the_elements():
    Path("in.xyz").write_text("1\nProperties=species:S:1:pos:R:3:forces:R:3 energy=-1.0\nH 0 0 0 1 0 0\n")
    mlip("convert", "--elements", "H", "in.xyz", "-o", "out.xyz")
    assert ase.io.read("out.xyz").get_potential_energy() == -1
