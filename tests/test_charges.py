"""mlip-train --coulomb, its labels, and its dipoles, Born charges and field in each interface."""

import json
import re
import shutil
import sys
from pathlib import Path

import ase.io
import h5py
import numpy as np
import pytest
from ase import Atoms, units
from ase.build import bulk
from ase.calculators.calculator import PropertyNotImplementedError
from mlip_native import MLIPCalculator, MLIPError, Potential
from support import GPU, POTENTIALS, ROOT, SMALL_MODELS, errors, lammps, message, metrics, mlip, run, thermo

EXAMPLES = ROOT / "examples/ase"
BORN = "born_effective_charges"
COULOMB = units.Hartree * units.Bohr
FAST = ["--preset", "fast", "--coulomb", "--trust-labels"]
IONS = ["--formal-charge", "Na=1", "--formal-charge", "Cl=-1"]


def fitted(folder, kind, *options):
    run(sys.executable, EXAMPLES / "polar_frames.py", kind, "frames.xyz", folder=folder)
    mlip("train", "frames.xyz", *FAST, *options, "--out", "run", folder=folder)
    return folder / "run/best.mlip"


@pytest.fixture(scope="module")
def water(tmp_path_factory):
    return fitted(tmp_path_factory.mktemp("water"), "water", "--epochs", 40, "--batch-atoms", 24)


@pytest.fixture(scope="module")
def salt(tmp_path_factory):
    options = ["--epochs", 25, "--cutoff", 4.5, "--set", "permittivity=2.34", *IONS]
    return fitted(tmp_path_factory.mktemp("salt"), "salt", *options)


def frames_of(potential):
    return potential.parent.parent / "frames.xyz"


@pytest.fixture(scope="module")
def aimnet(tmp_path_factory):
    path = tmp_path_factory.mktemp("aimnet") / "aimnet2.mlip"
    settings = {"channels": 2, "hidden": 8, "last_hidden": 8, "coulomb": "dsf", "dsf_cutoff": 6}
    Potential.create("aimnet2", settings, [11, 17]).save(path)
    return path


@pytest.fixture
def crystal():
    """Sheared, and with atoms that lie in other cells."""
    atoms = bulk("NaCl", "rocksalt", 5.64, cubic=True).repeat((3, 2, 2))
    atoms.set_cell(atoms.cell + np.array([[0, 0, 0], [0.3, 0, 0], [0.1, -0.2, 0]]), scale_atoms=True)
    atoms.rattle(0.08, seed=1)
    atoms.positions[::5] += atoms.cell[1]
    return atoms


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


# ---- Labels ----

TENSOR = np.arange(9.0)


def write_ion(header, column="bec", name="in.xyz"):
    rows = "".join(f"{atom} {' '.join(map(str, TENSOR))}\n" for atom in ("O 1 2 3", "H 2 2 3"))
    with open(name, "w") as file:
        file.write(f"2\nProperties=species:S:1:pos:R:3:{column}:R:9 energy=-1 charge=-1 {header}\n{rows}")


def packed(*options, source="in.xyz"):
    mlip("pack", source, "-o", "out.xyz", *options)
    return ase.io.read("out.xyz")


@pytest.mark.parametrize(
    "key, column", [("dipole", "bec"), ("REF_dipole", "REF_bec"), ("Dipole", "born_effective_charges")]
)
def test_the_labels_pass_through_a_data_set(key, column):
    write_ion(f'{key}="0.1 0.2 -0.3" config_dipole_weight=2', column)
    mlip("pack", "in.xyz", "-o", "data.h5")
    atoms = packed(source="data.h5")
    assert atoms.get_dipole_moment().tolist() == [0.1, 0.2, -0.3]
    assert atoms.info["config_dipole_weight"] == 2
    np.testing.assert_array_equal(atoms.arrays["bec"], [TENSOR, TENSOR])
    atoms = packed("--dipole-key", "none", "--bec-key", "none", source="data.h5")
    assert "dipole" not in atoms.calc.results and "bec" not in atoms.arrays


@pytest.mark.parametrize(
    "header, options, dipole",
    [
        ("dipole_unit=Debye", [], [units.Debye, 0, 0]),
        ("", ["--dipole-unit", "e*bohr"], [units.Bohr, 0, 0]),
        ("", ["--length-unit", "bohr"], [units.Bohr, 0, 0]),
        ("", ["--dipole-origin", "nuclei"], [1 - 10 / 9, -2, -3]),
        ("", ["--dipole-origin", "mass"], [-1.008 / 17.007, -2, -3]),
    ],
)
def test_the_unit_and_the_origin_of_a_dipole(header, options, dipole):
    write_ion(f'dipole="1 0 0" {header}')
    assert packed(*options).get_dipole_moment() == pytest.approx(dipole, abs=1e-5)


def test_a_plain_unit_holds_for_a_label_with_a_prefix():
    with open("in.xyz", "w") as file:
        file.write(
            '1\nProperties=species:S:1:pos:R:3:REF_forces:R:3 Lattice="3 0 0 0 3 0 0 0 3" REF_energy=-1 '
            'REF_dipole="1 0 0" REF_stress="1 0 0 0 0 0" dipole_unit=Debye stress_unit=GPa '
            "forces_unit=Hartree/bohr\nH 0 0 0 1 0 0\n"
        )
    atoms = packed()
    assert atoms.get_dipole_moment()[0] == pytest.approx(units.Debye, rel=1e-5)
    assert atoms.info["virial"].flat[0] == pytest.approx(-27 * units.GPa, rel=1e-5)
    assert atoms.get_forces()[0, 0] == pytest.approx(units.Hartree / units.Bohr, rel=1e-5)


def test_born_charges_in_the_other_order():
    write_ion("")
    np.testing.assert_array_equal(packed("--bec-transposed").arrays["bec"][0], TENSOR.reshape(3, 3).T.ravel())


def test_the_size_of_a_dipole_is_no_label():
    write_ion("dipole=1.85")
    mlip("pack", "in.xyz", "-o", "data.h5")
    with h5py.File("data.h5") as file:
        assert np.isnan(file["frames"]["dipole"][0, 0])
    assert "give three" in message(
        mlip("pack", "in.xyz", "--dipole-key", "dipole", "-o", "x.h5", check=False)
    )


def test_the_dipole_of_three_atoms_is_converted_as_one():
    np.savez(
        "set.npz",
        z=[8, 1, 1],
        R=np.eye(3)[None],
        E=[-1.0],
        dipole=[[0.1, 0.2, 0.3]],
        bec=np.ones((1, 3, 3, 3)),
    )
    mlip("convert", "set.npz", "--energy-unit", "eV", "-o", "out.xyz")
    atoms = ase.io.read("out.xyz")
    assert atoms.get_dipole_moment().tolist() == [0.1, 0.2, 0.3]
    assert atoms.arrays["bec"].shape == (3, 9)


def test_the_third_version_of_data_sets_opens_whole():
    """These values must never change."""
    shutil.copy(ROOT / "tests/formats/dataset_v3.h5", "data.h5")
    atoms = packed(source="data.h5")
    assert atoms.get_dipole_moment().tolist() == [0.1, 0.2, -0.3]
    np.testing.assert_array_equal(atoms.arrays["bec"], [TENSOR, TENSOR])
    with h5py.File("data.h5", "r+") as file:
        file["born_charges"][0] = np.zeros((), file["born_charges"].dtype)
    assert "digest" in message(mlip("pack", "data.h5", "-o", "again.xyz", check=False))


# ---- Training ----


def relabelled(source, change, count=60):
    frames = ase.io.read(source, f":{count}")
    for k, atoms in enumerate(frames):
        change(atoms, k)
    ase.io.write("train.xyz", frames)
    return "train.xyz"


def give_charges(atoms, _):
    atoms.arrays["REF_charges"] = np.array([-0.4, 0.2, 0.2])


@pytest.mark.parametrize("model", ["acenet", "mace", "nequip", "aimnet2"])
def test_each_model_follows_the_dipoles_where_partial_charges_disagree(water, model):
    data = relabelled(frames_of(water), give_charges)
    options = [*SMALL_MODELS[model].split(), "--epochs", 16, "--batch-atoms", 6, "--trust-labels"]
    mlip("train", data, "--coulomb", *options, "-o", "run")
    assert errors("run/best.mlip", data)["dipole_mae"] < 0.015  # those of the partial charges are off by 0.06


@pytest.mark.parametrize("model", ["acenet", "mace", "nequip"])
def test_the_charges_follow_a_varying_total_charge_and_spin(water, model):
    """The triplet has the geometry and the total of the singlet, but hydrogens of another charge."""
    states = [(0, 1, 0.2), (0, 3, 0.4), (1, 2, 0.45)]

    def give_state(atoms, k):
        charge, multiplicity, hydrogen = states[k % 3]
        atoms.info.update(charge=charge, multiplicity=multiplicity)
        atoms.arrays["REF_charges"] = np.array([charge - 2 * hydrogen, hydrogen, hydrogen])

    data = relabelled(frames_of(water), give_state)
    options = [*SMALL_MODELS[model].split(), "--epochs", 30, "--batch-atoms", 6, "--trust-labels"]
    mlip("train", data, "--coulomb", "--dipole-key", "none", "--charge-weight", 10, *options, "-o", "run")
    frames = ase.io.read(data, ":3")
    found = MLIPCalculator("run/best.mlip").calculate_many(frames, [BORN])
    for atoms, results in zip(frames, found, strict=True):
        assert results["charges"] == pytest.approx(atoms.arrays["REF_charges"], abs=0.05)
        assert results["charges"].sum() == pytest.approx(atoms.info["charge"], abs=1e-5)
        np.testing.assert_allclose(results[BORN].sum(axis=0), atoms.info["charge"] * np.eye(3), atol=1e-4)


def test_a_student_gets_dipoles_that_belong_to_its_copies(water):
    """Noise in the forces calls for teachers. No model could fit a rattled copy that kept its frame's dipole,
    and the loss, which the dipoles rule here, would more than double."""
    random = np.random.default_rng(1)

    def add_noise(atoms, k):
        give_charges(atoms, k)
        atoms.arrays["REF_forces"] += random.normal(0, 1 if k < 16 else 4, (3, 3))

    frames = ase.io.read(relabelled(frames_of(water), add_noise, count=32), ":")
    ase.io.write("few.xyz", frames[:16])
    ase.io.write("valid.xyz", frames[16:])
    options = "--schedule=adaptive --epochs=96 --batch-atoms=6 --l-max=2 --dipole-weight=1000 -o run".split()
    assert "learns the mean" in mlip("train", "few.xyz", "--valid=valid.xyz", *FAST, *options).stdout
    losses = metrics(Path("run"), "train_loss")
    assert losses[-1] < 1.5 * losses[27]  # where the first teacher ends


def test_charges_are_fitted_beside_d3(water):
    mlip("train", frames_of(water), *FAST, "--d3", "pbe", "--epochs", 3, "--batch-atoms", 6, "-o", "run")
    assert errors("run/best.mlip", frames_of(water))["dipole_mae"] < 0.02
    pair = ase.io.read(frames_of(water), 0) + ase.io.read(frames_of(water), 1)
    pair.positions[3:, 0] += 3
    whole, rest = (
        MLIPCalculator("run/best.mlip", dispersion=choice).calculate_many([pair], [BORN])[0]
        for choice in ("auto", False)
    )
    assert whole["energy"] < rest["energy"] - 0.01
    for name in "dipole", BORN:
        np.testing.assert_allclose(whole[name], rest[name], atol=1e-5)


def test_partial_charges_alone_are_fitted(water):
    data = relabelled(frames_of(water), give_charges)
    mlip("train", data, *FAST, "--dipole-key", "none", "--epochs", 10, "--batch-atoms", 6, "-o", "run")
    assert errors("run/best.mlip", data)["charge_mae"] < 0.01


@pytest.mark.parametrize(
    "options, cause",
    [
        ("--coulomb --dipole-key none", "needs dipoles or partial charges"),
        ("--coulomb --dipole-weight 0", "needs dipoles or partial charges"),
        ("--set partial_charges=true --dipole-key none", "needs dipoles or partial charges"),
        ("--init {} --dipole-key none", "needs dipoles or partial charges"),
        ("--formal-charge H=1", "add --coulomb"),
        ("--coulomb --formal-charge Hx=1", "write it like Na=1"),
    ],
)
def test_charges_are_never_fitted_without_labels(water, options, cause):
    words = options.format(water).split()
    assert cause in message(
        mlip("train", frames_of(water), *words, "--trust-labels", "-o", "run", check=False)
    )


def test_a_potential_gains_charges_in_fine_tuning(water):
    data = frames_of(water)
    mlip("train", data, "--preset", "fast", "--epochs", 2, "--trust-labels", "-o", "plain")
    options = ["--epochs", 10, "--batch-atoms", 6, "--learning-rate", 2e-3, "--trust-labels"]
    mlip("train", data, "--init", "plain/best.mlip", "--coulomb", *options, "-o", "run")
    assert errors("run/best.mlip", data)["dipole_mae"] < 0.01


def test_fine_tuning_keeps_the_formal_charges_that_are_not_named(salt):
    data = relabelled(frames_of(salt), lambda *_: None, count=2)
    mlip("train", data, "--init", salt, "--formal-charge", "Na=+1", "--epochs", 1, "-o", "run")
    assert Potential.load("run/best.mlip").settings["formal_charges"] == [1, -1]


def test_a_run_only_minds_changed_dipoles_if_it_fits_them(water):
    for name, options in ("with", FAST), ("without", ["--preset", "fast", "--trust-labels"]):
        mlip("train", relabelled(frames_of(water), lambda *_: None), *options, "--epochs", 1, "-o", name)
    relabelled(frames_of(water), lambda atoms, _: atoms.info.update(REF_dipole=np.ones(3)))
    mlip("train", "train.xyz", "--epochs", 2, "-o", "without")
    assert "dipoles has changed" in message(
        mlip("train", "train.xyz", "--epochs", 2, "-o", "with", check=False)
    )


def test_the_dipoles_of_ions_about_their_own_centres_are_noticed(water):
    def make_ion(atoms, k):
        atoms.info["charge"] = 1
        atoms.positions += 5 * (-1) ** k

    command = ["train", relabelled(frames_of(water), make_ion), "--preset", "fast", "--coulomb", "-o", "run"]
    assert "--dipole-origin" in message(mlip(*command, check=False))
    mlip(*command, "--dipole-origin", "mass", "--epochs", 10, "--batch-atoms", 6)
    assert errors("run/best.mlip", "train.xyz", "--dipole-origin", "mass")["dipole_mae"] < 0.02


@pytest.mark.parametrize(
    "charges, factor, words",
    [
        ((-0.66, 0.33, 0.33), 1 / units.Debye, "--dipole-unit Debye"),
        ((-0.66, 0.33, 0.33), -1, "point against"),
        ((-0.34, 0.67, 0.67), 1, "sum to 1.00, but its total charge is 0"),
        ((0.0, 0.0, 0.0), 1, "all exactly zero"),
    ],
)
def test_labels_that_contradict_each_other_stop_the_fit(water, charges, factor, words):
    def change(atoms, _):
        atoms.arrays["REF_charges"] = np.array(charges)
        atoms.info["REF_dipole"] *= factor

    data = relabelled(frames_of(water), change)
    assert words in message(mlip("train", data, "--preset", "fast", "--coulomb", check=False))


def test_a_dipole_of_exactly_zero_counts_as_missing(water):
    def blank(atoms, k):
        atoms.info["REF_dipole"] *= k < 30

    expected = errors(water, relabelled(frames_of(water), blank, count=30))["dipole_mae"]
    assert errors(water, relabelled(frames_of(water), blank))["dipole_mae"] == pytest.approx(
        expected, rel=1e-4
    )


def test_the_dipole_of_a_cell_counts_up_to_its_quantum(salt):
    def jump(atoms, k):
        atoms.info["REF_dipole"] += np.array([k, -2, 1]) @ atoms.cell

    expected = errors(salt, frames_of(salt))["dipole_mae"]
    assert expected < 0.02
    assert errors(salt, relabelled(frames_of(salt), jump))["dipole_mae"] == pytest.approx(expected, abs=1e-5)
    done = mlip("train", "train.xyz", *FAST, "--formal-charge", "Na=1", check=False)
    assert "whole formal charges that sum to its charge" in message(done)


@pytest.mark.parametrize("symbols, charge", [("NaCl", 0), ("Na2", 2)])
def test_two_far_ions_feel_the_force_of_their_formal_charges(salt, symbols, charge):
    Potential.load(salt).derive(permittivity=1).save("vacuum.mlip")
    ions = Atoms(symbols, [(0, 0, 0), (9, 0, 12)], info={"charge": charge})
    ions.calc = MLIPCalculator("vacuum.mlip")
    assert ions.get_charges() == pytest.approx([1, charge - 1])
    assert ions.get_forces()[1] == pytest.approx((charge - 1) * COULOMB / 15**3 * ions.positions[1], abs=1e-6)


# ---- ASE and mlip-eval ----


def test_ase_and_mlip_eval_agree(salt, crystal):
    ase.io.write("in.xyz", crystal)
    mlip("eval", salt, "in.xyz", "-o", "out.xyz")
    written = ase.io.read("out.xyz")
    results = MLIPCalculator(salt).calculate_many([written.copy()], [BORN])[0]
    assert results[BORN].shape == (len(crystal), 3, 3)
    for name in "charges", "dipole", BORN:
        np.testing.assert_allclose(written.calc.results[name].ravel(), results[name].ravel(), atol=1e-5)
    found = errors(salt, "out.xyz")
    assert max(found["charge_mae"], found["dipole_mae"], found["bec_mae"]) < 1e-5
    mlip("eval", salt, "in.xyz", "-o", "out.h5")
    assert errors(salt, "out.h5")["bec_mae"] < 1e-5
    done = mlip("eval", salt, "out.xyz", "--bec-transposed", "--json")
    assert "leave out --bec-transposed" in done.stderr and json.loads(done.stdout)["bec_mae"] > 1e-5


def test_ase_writes_atoms_whose_born_charges_were_computed(salt, crystal):
    crystal.calc = MLIPCalculator(salt)
    born = crystal.calc.get_property("born_effective_charges", crystal)
    ase.io.write("out.xyz", crystal)
    assert ase.io.read("out.xyz").get_dipole_moment() == pytest.approx(crystal.get_dipole_moment())
    np.testing.assert_array_equal(
        crystal.get_properties(["born_effective_charges"])["born_effective_charges"], born
    )


def test_a_field_in_ase(salt, crystal):
    crystal.calc = MLIPCalculator(salt, dtype="float64")
    born = crystal.calc.get_property(BORN, crystal)
    energy, forces, dipole = crystal.get_potential_energy(), crystal.get_forces(), crystal.get_dipole_moment()
    field = np.array([0.1, -0.2, 0.05])
    crystal.calc.set(field=field)
    assert crystal.get_potential_energy() == pytest.approx(energy - field @ dipole, abs=1e-9)
    np.testing.assert_allclose(crystal.get_forces(), forces + field @ born, atol=1e-9)
    with pytest.raises(ValueError, match="three finite components"):
        crystal.calc.set(field=0.1)
    with pytest.raises(MLIPError, match="--coulomb"):
        MLIPCalculator(POTENTIALS / "Si.mlip", field=field)


def test_aimnet2_has_a_dipole_only_without_a_cell(aimnet, crystal):
    cluster = crystal[:8]
    cluster.pbc = False
    calculator = MLIPCalculator(aimnet)
    assert np.abs(calculator.get_property(BORN, cluster).sum(axis=0)).max() < 1e-4
    assert calculator.get_dipole_moment(cluster) == pytest.approx(
        calculator.get_charges(cluster) @ cluster.positions
    )
    for name in "dipole", BORN:
        with pytest.raises(PropertyNotImplementedError, match="in a periodic cell"):
            calculator.get_property(name, crystal)
    ase.io.write("in.xyz", [cluster, crystal])
    (line,) = mlip("eval", aimnet, "in.xyz", "--born-charges", "yes", "-o", "out.xyz").stderr.splitlines()
    assert "in a periodic cell, as in 1 of" in line
    assert [BORN in atoms.calc.results for atoms in ase.io.read("out.xyz", ":")] == [True, False]


# ---- LAMMPS ----


def in_lammps(potential, atoms, commands, folder, keywords="", **options):
    ase.io.write("atoms.data", atoms, "lammps-data", specorder=["Na", "Cl"], masses=True)
    script = f"""
plugin load mlipplugin.so
units metal
atom_modify map array
read_data atoms.data
pair_style mlip {keywords}
pair_coeff * * {potential} Na Cl
neighbor 0.6 bin
compute p all pair mlip
velocity all create 1500 1
thermo_style custom step time pe etotal c_p[*]
thermo_modify format float %.12g
thermo 1
{commands}"""
    return lammps(script, folder, **options)


def vectors(table, first):
    return np.transpose([table[f"c_p[{k}]"] for k in range(first, first + 3)])


@pytest.mark.parametrize(
    "ranks, d3, env",
    [(1, "auto", None), (3, "pbe", None), (1, "auto", GPU)],
    ids=["one", "three with D3", "gpu"],
)
def test_lammps_agrees_with_ase_in_a_field(salt, crystal, tmp_path, ranks, d3, env):
    commands = """fix born all pair 1 mlip born 1
dump all all custom 1 out.dump id vx vy vz fx fy fz f_born[*]
dump_modify all sort id format float %.12g
run 0"""
    keywords = f"field 0.1 -0.2 0.05 dispersion {d3} precision float32 device {'cuda' if env else 'cpu'}"
    table = thermo(in_lammps(salt, crystal, commands, tmp_path, keywords, ranks=ranks, env=env).stdout)
    columns = np.loadtxt("out.dump", skiprows=9)
    crystal.calc = MLIPCalculator(salt, field=(0.1, -0.2, 0.05), dispersion=d3, dtype="float64")
    born = crystal.calc.get_property(BORN, crystal)
    assert table["PotEng"][0] == pytest.approx(crystal.get_potential_energy(), abs=5e-4)
    np.testing.assert_allclose(columns[:, 4:7], crystal.get_forces(), atol=1e-4)
    np.testing.assert_allclose(columns[:, 7:], born.reshape(-1, 9), atol=1e-5)
    np.testing.assert_allclose(vectors(table, 2)[0], crystal.get_dipole_moment(), atol=1e-4)
    np.testing.assert_allclose(vectors(table, 5)[0], np.einsum("iab,ib->a", born, columns[:, 1:4]), atol=1e-3)


@pytest.mark.parametrize("ranks", [1, 3])
def test_forces_and_virials_match_finite_differences(salt, crystal, tmp_path, ranks):
    """The virial is without a field, whose pull on the formal charges is no stress."""
    Potential.load(salt).derive(ewald_accuracy=1e-9).save("exact.mlip")
    commands = """compute virial all pressure NULL virial
fix v all numdiff/virial 1 1e-6
thermo_style custom step pe c_virial[*] f_v[*]
thermo_modify format float %.12g
run 0
thermo_style custom step pe
unfix v
pair_style mlip field 0.1 -0.2 0.05
pair_coeff * * exact.mlip Na Cl
group some id 1 50
fix f some numdiff 1 1e-4
dump some some custom 1 out.dump fx fy fz f_f[*]
dump_modify some sort id format float %.12g
run 0"""
    output = in_lammps("exact.mlip", crystal, commands, tmp_path, ranks=ranks).stdout
    table = thermo(output.partition("Loop time")[0])
    virial = [table[f"c_virial[{k}]"][0] for k in (1, 2, 3, 6, 5, 4)]
    np.testing.assert_allclose(virial, [table[f"f_v[{k}]"][0] for k in range(1, 7)], rtol=0, atol=0.05)
    forces, differences = np.hsplit(np.loadtxt("out.dump", skiprows=9), 2)
    np.testing.assert_allclose(forces, differences, rtol=0, atol=1e-6)


def test_a_heat_flux_is_refused(salt, crystal, tmp_path):
    commands = "compute s all centroid/stress/atom NULL virial\nrun 0"
    output = in_lammps(salt, crystal, commands, tmp_path, check=False).stdout
    assert "a potential with charges sums over the whole system, so it has no local heat flux" in output


def test_the_dipole_and_the_energy_do_not_jump_when_ions_leave_the_box(salt, crystal, tmp_path):
    commands = """variable strength equal 0.05
velocity all set 0 150 0 sum yes units box
fix md all nve
timestep 0.001
run 30"""
    table = thermo(in_lammps(salt, crystal, commands, tmp_path, "field 0 v_strength 0", ranks=2).stdout)
    dipoles, currents = vectors(table, 2), vectors(table, 5)
    assert np.abs(np.diff(dipoles, axis=0)).max() < 0.5
    np.testing.assert_allclose(currents[1:], np.diff(dipoles, axis=0) / 0.001, atol=1e-4)
    np.testing.assert_allclose(currents[0], 1.5 * currents[1] - 0.5 * currents[2], atol=0.5)
    assert np.ptp(table["TotEng"]) < 0.01
    assert np.ptp(0.05 * dipoles[:, 1]) > 0.05  # the field did work


@pytest.mark.parametrize(
    "keywords, commands, cause",
    [
        ("field 0 0 1", "run 0", "does not have in a periodic box"),
        ("", "fix born all pair 1 mlip born 1", "does not have in a periodic box"),
        ("field 0 1", "", "three components"),
    ],
)
def test_lammps_says_where_there_is_no_dipole(aimnet, crystal, tmp_path, keywords, commands, cause):
    assert cause in in_lammps(aimnet, crystal, commands, tmp_path, keywords, check=False).stdout


# ---- The examples ----


def test_the_infrared_spectrum_has_the_bands_of_the_toy_water(water):
    """Its springs bend it at 1362/cm, and stretch it at 3737 and 4201/cm. Rotation splits each band."""
    run(sys.executable, EXAMPLES / "infrared.py", water, frames_of(water), "--runs", 1, "--steps", 1200)
    wavenumbers, absorption = np.loadtxt("infrared.txt").T

    def within(low, high):
        return absorption * ((low < wavenumbers) & (wavenumbers < high))

    assert np.average(wavenumbers, weights=within(900, 2000)) == pytest.approx(1362, abs=100)
    assert 3600 < np.average(wavenumbers, weights=within(3000, 5000)) < 4300
    assert within(2200, 3000).sum() < 0.2 * within(3400, 4500).sum()


def test_the_lo_to_splitting_is_that_of_the_toy_salt(salt):
    """Its Born charge is 1.083, and with its restoring force of 0.909 eV/Å² that gives 3.99 and 7.17 THz."""
    ase.io.write("NaCl.xyz", bulk("NaCl", "rocksalt", 5.64))
    output = run(sys.executable, EXAMPLES / "lo_to.py", salt, "NaCl.xyz", 2.34).stdout
    found = [float(number) for number in re.findall(r"-?\d+\.\d+", output)]
    assert found[:2] == pytest.approx([1.083, -1.083], abs=0.015)
    assert found[2:] == pytest.approx([3.99] * 5 + [7.17], rel=0.02)
