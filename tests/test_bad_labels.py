"""Labels that contradict each other stop a run, and no single frame rules a fit."""

import re

import ase.io
import numpy as np
import pytest
from ase import Atoms
from ase.build import bulk
from ase.calculators.emt import EMT
from ase.calculators.singlepoint import SinglePointCalculator
from mlip_native import MLIPCalculator, Potential
from support import POTENTIALS, errors, message, mlip, tensors, weights

QUICK = "--preset", "fast", "--epochs", 1
HARTREE_BOHR, RYDBERG, GPA = 51.42207, 13.60569, 160.21766


def labelled(atoms, **results):
    atoms = atoms.copy()
    atoms.calc = SinglePointCalculator(atoms, **results)
    return atoms


def by_emt(atoms):
    atoms.calc = EMT()
    energy = atoms.get_potential_energy() - 3.5 * len(atoms)
    stress = {"stress": atoms.get_stress()} if atoms.pbc.all() else {}
    return labelled(atoms, energy=energy, forces=atoms.get_forces(), **stress)


def copper(count, seed, rattle=0.08, strain=0.01):
    random = np.random.default_rng(seed)
    frames = []
    for _ in range(count):
        atoms = bulk("Cu", cubic=True, a=3.59 * (1 + random.uniform(-strain, strain))) * (2, 2, 1)
        atoms.positions += random.normal(0, rattle, (16, 3))
        frames.append(by_emt(atoms))
    return frames


@pytest.fixture(scope="module")
def hot():
    return copper(48, 0)


def scaled(frames, **factors):
    return [labelled(a, **{k: v * factors.get(k, 1) for k, v in a.calc.results.items()}) for a in frames]


def changed(atoms, **results):
    return labelled(atoms, **atoms.calc.results | results)


def with_pair_at(distance, atoms):
    moved = atoms.copy()
    moved.set_distance(0, 1, distance, fix=0, mic=True)
    return moved


@pytest.fixture
def train(tmp_path):
    def on(*files, options=QUICK, out="run", **how):
        names = [f"{name}.xyz" for name in "abc"[: len(files)]]
        for name, frames in zip(names, files, strict=True):
            ase.io.write(tmp_path / name, frames)
        return mlip("train", *names, *options, "-o", out, folder=tmp_path, **how)

    return on


# ---- Contradictions ----


@pytest.mark.parametrize(
    "factors, words, flags",
    [
        ({"forces": -1}, "gradients", "--forces-are-gradients"),
        ({"forces": 1 / HARTREE_BOHR}, "factor of 51.4", "--forces-unit Hartree/bohr"),
        ({"forces": 0.529177}, "factor of 1.9", "--forces-unit eV/bohr"),
        (
            {"energy": 1 / RYDBERG},
            "factor of 13.6",
            "--energy-unit Ry --forces-unit eV/A --stress-unit eV/A^3",
        ),
        ({"stress": -1}, "opposite sign", "--stress-sign vasp"),
        ({"stress": -GPA}, "factor of 160", "--stress-unit GPa --stress-sign vasp"),
    ],
)
def test_a_wrong_sign_or_unit_is_named_with_the_flags_that_mend_it(train, tmp_path, factors, words, flags):
    frames = scaled(copper(30, 1, rattle=0.04, strain=0.003), **factors)
    line = message(train(frames, check=False))
    assert words in line and f"give {flags};" in line
    assert not (tmp_path / "run").exists()
    train(frames, options=[*QUICK, *flags.split()])


@pytest.mark.parametrize(
    "count, factors, flags",
    [
        (24, {"forces": -1}, "--forces-are-gradients"),
        (4, {"forces": -1}, "--forces-are-gradients"),
        (14, {"stress": -1}, "--stress-sign vasp"),
        (14, dict.fromkeys(["energy", "forces", "stress"], 1 / RYDBERG), "--energy-unit Ry"),
    ],
)
def test_the_one_wrong_file_is_named(train, hot, count, factors, flags):
    line = message(train(hot[count:], scaled(hot[:count], **factors), check=False))
    assert "error: b.xyz: " in line and f"give {flags} (" in line


@pytest.mark.parametrize("count", range(10, 16))
def test_a_wrong_unit_of_energy_shows_in_any_number_of_frames_from_ten_on(train, count):
    frames = scaled(copper(count, 1, rattle=0.04, strain=0), energy=1 / RYDBERG)
    assert "--energy-unit Ry" in message(train(frames, options=[*QUICK, "--valid-fraction=0"], check=False))


def test_stresses_are_checked_where_there_are_no_forces(train):
    frames = scaled(copper(24, 2, rattle=0, strain=0.03), stress=-1)
    assert "--stress-sign vasp" in message(train(frames, check=False))


def test_ranks_agree_and_one_flag_overrides(train, hot):
    frames = scaled(hot[:20], forces=-1)
    line = message(train(frames, check=False))
    assert train(frames, ranks=3, check=False).stderr.count(line) == 1
    train(frames, options=[*QUICK, "--trust-labels"])


def test_a_label_without_weight_contradicts_nothing(train, hot):
    train(scaled(hot[:20], stress=-1), options=[*QUICK, "--virial-weight", 0])


def relaxed_crystals(random):
    frames = []
    for symbol in "Cu", "Ag", "Ni":
        for _ in range(8):
            atoms = by_emt(bulk(symbol) * (2, 2, 1))
            energy = atoms.get_potential_energy() + random.normal(0, 0.2)
            frames.append(
                labelled(
                    atoms,
                    energy=energy,
                    forces=random.normal(0, 1e-3, (4, 3)),
                    stress=random.normal(0, 1e-4, 6),
                )
            )
            frames[-1].positions += random.normal(0, 1e-3, (4, 3))
            frames[-1].calc.atoms = frames[-1].copy()
    return frames


@pytest.mark.parametrize("kind", ["tiny", "relaxed", "offset", "cold beside hot"])
def test_sound_data_raises_no_alarm(train, hot, kind):
    offset = np.array([1, 1, 1, 0, 0, 0]) * 3 / GPA
    files = {
        "tiny": lambda: [hot[:3]],
        "relaxed": lambda: [relaxed_crystals(np.random.default_rng(0))],
        "offset": lambda: [[changed(a, stress=a.get_stress() + offset) for a in copper(24, 3, rattle=0)]],
        "cold beside hot": lambda: [hot[:20], copper(20, 4, rattle=0.002)],
    }[kind]()
    assert "Left out" not in train(*files).stdout


def test_a_file_from_another_method_is_not_just_left_out(train, hot):
    other = [changed(atoms, energy=atoms.get_potential_energy() - 16 * 500) for atoms in hot[:10]]
    assert re.search(r"b\.xyz.*-500 eV/atom.*most frames", message(train(hot[10:], other, check=False)))


# ---- Single frames ----


def test_wild_and_weightless_frames_change_nothing_and_are_named(train, hot, tmp_path):
    good, spare = hot[:40], hot[40:]
    pushed = spare[2].get_forces()
    pushed[3] = 60
    attracted = by_emt(with_pair_at(0.9, spare[6]))
    blown_up = spare[7].copy()
    blown_up.set_cell(2 * blown_up.cell, scale_atoms=True)
    wild = {
        "far from all others": [labelled(blown_up, **spare[7].calc.results)],
        "eV/atom from the median": [changed(spare[0], energy=0), changed(spare[0], energy=-1e200)],
        "a force of": [
            changed(spare[1], forces=spare[1].get_forces() * 1e6),
            changed(spare[2], forces=pushed),
        ],
        "a virial of": [changed(spare[3], stress=np.full(6, 2.0))],
        "Å from another": [
            labelled(with_pair_at(0.3, spare[4]), **spare[4].calc.results),
            labelled(with_pair_at(1.3, spare[5]), **spare[5].calc.results),
            labelled(with_pair_at(0.8, spare[5]), energy=spare[5].get_potential_energy()),
            *scaled([attracted], forces=-1),
        ],
    }
    weightless = labelled(Atoms("Au2", [[0, 0, 0], [0, 0, 0.1]], info={"config_weight": 0}), energy=1e5)
    reasons = [reason for reason, frames in wild.items() for _ in frames]
    train(good, out="clean")
    output = train([*(a for frames in wild.values() for a in frames), weightless, *good]).stdout
    np.testing.assert_array_equal(weights(tmp_path / "run"), weights(tmp_path / "clean"))
    assert (
        Potential.load(tmp_path / "run/best.mlip").settings
        == Potential.load(tmp_path / "clean/best.mlip").settings
    )
    for text in output, (tmp_path / "run/report.html").read_text().split("Frames left out")[1]:
        for number, reason in enumerate(reasons, 1):
            assert re.search(rf"\(frame {number}\).*{reason}", text)
    divided = mlip("train", "a.xyz", *QUICK, "-o", "divided", folder=tmp_path, ranks=3).stdout
    assert re.findall(r"\(frame.*", divided) == re.findall(r"\(frame.*", output)


def test_a_wild_charge_is_left_out(train, hot):
    frames = [changed(atoms, charges=np.full(16, 0.0 if k else 40.0)) for k, atoms in enumerate(hot[:8])]
    assert "(frame 1): a partial charge of 40" in train(frames).stdout


@pytest.mark.filterwarnings("ignore:.*closer than any")
@pytest.mark.parametrize("wall", [{}, {"wall": 1, "wall_stiffness": 1}], ids=["soft", "ZBL"])
def test_true_close_contacts_are_learned_at_little_cost(train, tmp_path, wall):
    """The labels are those of the ready copper, with its own wall or with all of ZBL's force."""
    Potential.load(POTENTIALS / "Cu.mlip").derive(**wall).save(tmp_path / "teacher.mlip")
    teacher = MLIPCalculator(tmp_path / "teacher.mlip")

    def taught(frames):
        results = zip(frames, teacher.calculate_many(frames), strict=True)
        return [labelled(atoms, energy=found["energy"], forces=found["forces"]) for atoms, found in results]

    frames = copper(90, 5, rattle=0.12)
    contacts = taught(
        [with_pair_at(r, atoms) for r, atoms in zip(np.linspace(0.6, 1.6, 11), frames, strict=False)]
    )
    dimers = taught([Atoms("Cu2", [[0, 0, 0], [0, 0, r]]) for r in np.arange(0.7, 3, 0.2)])
    ase.io.write(tmp_path / "bulk.xyz", taught(frames[60:]))
    options = "--preset fast --epochs 40 --valid-fraction 0 --committee 3".split()
    train(taught(frames[:60]), options=options, out="clean")
    assert "Left out" not in train(taught(frames[:60]), contacts[::2] + dimers, options=options).stdout

    clean, both = (
        np.mean(
            [
                errors(path, tmp_path / "bulk.xyz")["force_mae"]
                for path in tmp_path.glob(f"{name}/*/best.mlip")
            ]
        )
        for name in ("clean", "run")
    )
    assert both < 1.1 * clean
    calculator = MLIPCalculator(tmp_path / "run/1/best.mlip")
    for atoms in contacts[1::2]:
        assert np.linalg.norm(
            calculator.get_forces(atoms)[0] - atoms.get_forces()[0]
        ) < 0.25 * np.linalg.norm(atoms.get_forces()[0])
    distances = np.arange(0.3, 4, 0.05)
    scan = np.array(
        [calculator.get_potential_energy(Atoms("Cu2", [[0, 0, 0], [0, 0, r]])) for r in distances]
    )
    assert (np.diff(scan[distances < 1.6]) < 0).all()
    assert scan.min() / 2 > calculator.get_potential_energy(bulk("Cu"))


def test_close_contacts_set_no_scale_even_as_the_majority(train, hot, tmp_path):
    contacts = [
        by_emt(with_pair_at(r, atoms)) for r, atoms in zip(np.linspace(0.6, 1.1, 14), hot, strict=False)
    ]
    dimers = [by_emt(Atoms("Cu2", [[0, 0, 0], [0, 0, r]])) for r in np.arange(0.7, 3, 0.1)]
    options = [*QUICK, "--valid-fraction", 0]
    train(hot[-8:], options=options, out="clean")
    assert "Left out" not in train(hot[-8:], contacts, dimers, options=options).stdout
    clean, both = (Potential.load(tmp_path / name / "best.mlip") for name in ("clean", "run"))
    references = [tensors(tmp_path / name / "best.mlip")["reference_energies"] for name in ("clean", "run")]
    assert both.settings["energy_scale"] == clean.settings["energy_scale"]
    assert both.settings["handover"] == clean.settings["shortest"]
    assert references[0] == pytest.approx(references[1], abs=0.1)


def test_no_wall_stands_outside_a_short_bond(train, hot, tmp_path):
    """Among frames of a metal, ZBL's force within N2 and O2 looks like that of a collision."""
    random = np.random.default_rng(1)
    gases = []
    for symbols, bond in [("N2", 1.12), ("O2", 1.21)] * 2:
        molecule = Atoms(symbols, [[0, 0, 0], [0, 0, bond]], cell=[3.3, 3.3, 4.2], pbc=True).repeat((2, 2, 1))
        molecule.rattle(0.01, rng=random)
        gases.append(labelled(molecule, energy=-40, forces=random.normal(0, 0.05, (8, 3))))
    output = train(hot, gases, options=[*QUICK, "--valid-fraction", 0, "--trust-labels"]).stdout
    assert "Extreme    4 frames" in output
    settings = Potential.load(tmp_path / "run/best.mlip").settings
    walls = np.reshape(settings.get("handover", settings["shortest"]), (3, 3))
    assert walls.diagonal()[:2] == pytest.approx([1.12, 1.21], abs=0.04)


def test_fine_tuning_fits_the_references_to_the_wall_that_has_moved(train, hot, tmp_path):
    train(hot, options=QUICK, out="parent")
    squeezed = by_emt(bulk("Cu", a=2.5, cubic=True))
    options = "--init parent/best.mlip --epochs 1 --learning-rate 1e-12 --valid-fraction 0 --trust-labels"
    train([squeezed], options=options.split())
    found = MLIPCalculator(tmp_path / "run/best.mlip").get_potential_energy(squeezed)
    assert found == pytest.approx(squeezed.get_potential_energy(), abs=0.01)


def test_the_forces_of_trimers_among_crystals_are_fitted(train, hot, tmp_path):
    corners = np.array([[0, 0, 0], [2.3, 0, 0], [1.15, 2, 0]])
    shifts = np.random.default_rng(1).normal(0, 0.08, (8, 3, 3))
    trimers = [by_emt(Atoms("Cu3", corners + shift)) for shift in shifts]
    options = "--threads 1 --layers 1 --channels 8 --l-max 2 --epochs 60 --valid-fraction 0".split()
    assert "Extreme    8 frames" in train(hot, trimers, options=options).stdout
    assert errors(tmp_path / "run/best.mlip", tmp_path / "b.xyz")["force_mae"] < 0.018


def test_the_wall_can_be_taken_off_a_finished_potential(tmp_path):
    mlip("deploy", POTENTIALS / "Cu.mlip", "--set", "zbl=false", "-o", "soft.mlip", folder=tmp_path)
    walled, soft = MLIPCalculator(POTENTIALS / "Cu.mlip"), MLIPCalculator(tmp_path / "soft.mlip")
    atoms = copper(1, 0)[0]
    np.testing.assert_allclose(soft.get_forces(atoms), walled.get_forces(atoms), atol=0.01)
    pair = Atoms("Cu2", [[0, 0, 0], [0, 0, 0.6]])
    with pytest.warns(UserWarning, match="closer than any"):
        assert walled.get_potential_energy(pair) > soft.get_potential_energy(pair) + 100


def test_the_lone_atom_does_not_depend_on_the_run(train, hot, tmp_path):
    found = []
    for name, options in ("short", "--epochs 1"), ("long", "--epochs 15 --learning-rate 0.01"):
        train(hot, options=["--preset", "fast", *options.split()], out=name)
        found.append(MLIPCalculator(tmp_path / name / "best.mlip").get_potential_energy(Atoms("Cu")))
    assert found[0] == pytest.approx(found[1], abs=1e-4)
    assert 2 < found[0] - hot[0].get_potential_energy() / 16 < 8


@pytest.mark.parametrize(
    "strain, has_stress, knows", [(0, False, False), (0, True, True), (0.02, False, True)]
)
def test_one_volume_without_stress_is_said_everywhere(train, tmp_path, strain, has_stress, knows):
    output = train(
        copper(6, 6, strain=strain), options=[*QUICK, *([] if has_stress else ["--stress-key", "none"])]
    ).stdout
    deployed = mlip("deploy", "run", "-o", "Cu.mlip", folder=tmp_path).stdout
    for text in output, deployed, (tmp_path / "run/report.html").read_text():
        assert ("pressures are unknown" in text) != knows
    assert Potential.load(tmp_path / "Cu.mlip").provenance.get("knows_pressure", True) == knows


@pytest.mark.parametrize("cubic", [False, True])
def test_an_equation_of_state_is_kept_whatever_its_cell(train, cubic):
    frames = [by_emt(bulk("Cu", a=a, cubic=cubic)) for a in np.linspace(2.7, 5.5, 40)]
    assert "Left out" not in train(frames).stdout


def test_a_zero_energy_is_left_out_unless_it_is_the_origin(train, hot):
    """Each frame has another volume, so none has peers."""
    frames = copper(8, 0)
    for atoms, a in zip(frames, np.geomspace(3.2, 4.8, 8), strict=True):
        atoms.set_cell(np.diag([2, 2, 1]) * a, scale_atoms=True)
    frames = list(map(by_emt, frames))
    said = train([changed(frames[0], energy=0), *frames[1:]], out="failed").stdout
    assert "(frame 1): its energy is exactly zero" in said

    origin = hot[0].get_potential_energy()
    relative = [changed(atoms, energy=atoms.get_potential_energy() - origin) for atoms in hot]
    assert "Left out" not in train(relative).stdout
