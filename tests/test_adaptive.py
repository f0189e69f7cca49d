"""The defaults that adapt to the data: the rounds of a fit, and what many elements share."""

import itertools
import shutil

import ase.io
import h5py
import numpy as np
import pytest
from ase import Atoms
from ase.calculators.singlepoint import SinglePointCalculator
from ase.data import covalent_radii
from mlip_native import Potential
from support import ROOT, errors, message, metrics, mlip, predict, weights

TINY = "--layers 1 --learning-rate 0.002 --channels 8 --l-max 1 --cutoff 5 --trust-labels --threads 1".split()
ELEMENTS = "Li", "Na", "K", "F", "Cl", "Br"


def cluster(symbols, random, noise=0.0):
    """Atoms near the corners of a tetrahedron. Morse's potential binds each pair at the sum of its radii."""
    atoms = Atoms(symbols)
    radii = covalent_radii[atoms.numbers]
    corners = np.array([[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]])[: len(atoms)]
    atoms.positions = corners * radii[:, None] / np.sqrt(2) + random.normal(0, 0.12, (len(atoms), 3))
    energy, forces = 0.0, random.normal(0, noise, (len(atoms), 3))
    for i, j in itertools.combinations(range(len(atoms)), 2):
        vector = atoms.positions[j] - atoms.positions[i]
        distance = np.linalg.norm(vector)
        decay = np.exp(-1.5 * (distance - radii[i] - radii[j]))
        energy += decay**2 - 2 * decay
        push = 3 * (decay**2 - decay) * vector / distance
        forces[j] += push
        forces[i] -= push
    atoms.calc = SinglePointCalculator(atoms, energy=energy, forces=forces)
    return atoms


@pytest.fixture
def train(tmp_path):
    """Fits one of three sets of Si4, and validates on frames with four times its noise."""
    random = np.random.default_rng(1)
    for name, count, noise in ("clean", 32, 0), ("noisy", 16, 0.3), ("wild", 16, 3):
        ase.io.write(tmp_path / f"{name}.xyz", [cluster("Si4", random, noise) for _ in range(count)])
        ase.io.write(tmp_path / f"{name}_valid.xyz", [cluster("Si4", random, 4 * noise) for _ in range(16)])

    def fit(name, out, *options, **how):
        words = f"{name}.xyz", "--valid", f"{name}_valid.xyz", *TINY, "--batch-atoms", 16, *options, "-o", out
        return mlip("train", *words, folder=tmp_path, **how)

    return fit


def restarts(run):
    rates = metrics(run, "learning_rate")
    return [epoch for epoch in range(1, len(rates)) if rates[epoch - 1] < 1e-4 < rates[epoch]]


def test_clean_labels_get_a_long_round(train, tmp_path):
    assert (
        "Up to epoch 96: one long round" in train("clean", "run", "--schedule=adaptive", "--epochs=96").stdout
    )
    assert restarts(tmp_path / "run") == [12, 28]


def test_noisy_labels_get_a_student_that_beats_its_teachers(train, tmp_path):
    train("noisy", "run", "--schedule=adaptive", "--epochs=480", "--learning-rate=0.01")
    assert restarts(tmp_path / "run") == [60, 140, 200, 260, 320]
    found = metrics(tmp_path / "run", "valid_force_mae")
    assert len(found) == 400
    assert found[-1] < np.mean([found[end - 1] for end in (140, 200, 260, 320)])


@pytest.mark.parametrize("validates", [True, False])
def test_whole_fits_as_teachers_give_a_student_that_beats_them(train, tmp_path, validates):
    held_out = "--valid=clean_valid.xyz" if validates else "--valid-fraction=0"
    ase.io.write(tmp_path / "few.xyz", ase.io.read(tmp_path / "clean.xyz", ":8"))
    words = "few.xyz", held_out, *TINY, "--batch-atoms=16", "--learning-rate=0.01"
    said = mlip("train", *words, "--schedule=teachers", "--epochs=600", "-o", "run", folder=tmp_path).stdout
    assert "did worse" not in said
    assert restarts(tmp_path / "run") == [100, 200, 300, 400]
    assert Potential.load(tmp_path / "run/best.mlip").provenance["best_epoch"] == 600
    if validates:
        found = metrics(tmp_path / "run", "valid_force_mae")
        assert found[-1] < np.mean([found[end - 1] for end in (100, 200, 300, 400)])


# At so low a rate, the second round gains too little for a long one.
TAUGHT = "--schedule=adaptive --epochs=8 --batch-atoms=32 --learning-rate=1e-4".split()


def test_two_ranks_make_the_same_student(train, tmp_path):
    for ranks in 1, 2:
        assert "learns the mean" in train("wild", ranks, *TAUGHT, "--optimizer=adamw", ranks=ranks).stdout
    with h5py.File(tmp_path / "1/checkpoint.h5") as one, h5py.File(tmp_path / "2/checkpoint.h5") as two:
        # The last weight is the shift, whose gradient is only rounding, since the lone atom is held.
        np.testing.assert_allclose(one["weights"][:-1], two["weights"][:-1], atol=2e-6)


@pytest.mark.parametrize("schedule", ["adaptive", "teachers"])
def test_teachers_and_students_resume_exactly(train, tmp_path, schedule):
    options = *TAUGHT[1:], f"--schedule={schedule}", "--model=mace", "--set=radial_hidden=8"
    assert "learns the mean" in train("wild", "whole", *options).stdout
    while train("wild", "broken", *options, "--max-time=0", check=False).returncode == 75:
        pass
    np.testing.assert_array_equal(weights(tmp_path / "whole"), weights(tmp_path / "broken"))
    with h5py.File(tmp_path / "whole/checkpoint.h5") as a, h5py.File(tmp_path / "broken/checkpoint.h5") as b:
        for part in "weights", "teachers", "state":
            np.testing.assert_array_equal(a[part], b[part])


@pytest.mark.parametrize(
    "options, schedule",
    [("", "adaptive"), ("--epochs=9", "linear"), ("--patience=9", "linear"), ("--preset=fast", "linear")],
)
def test_only_a_run_of_open_length_adapts(train, tmp_path, options, schedule):
    train("clean", "run", "--max-time=0", *options.split(), check=False)
    assert f'schedule: "{schedule}"' in (tmp_path / "run/config.yaml").read_text()


def test_a_round_that_ends_worse_is_not_kept(train, tmp_path):
    """The validation frames have no forces to speak of, so the more a fit learns, the worse it does there."""
    frames = ase.io.read(tmp_path / "clean_valid.xyz", ":")
    for atoms in frames:
        atoms.calc.results["forces"] *= 0.01
    ase.io.write(tmp_path / "calm.xyz", frames)
    options = "--valid=calm.xyz --batch-atoms=16 --schedule=adaptive --epochs=240 --energy-weight=0"
    said = mlip("train", "clean.xyz", *TINY, *options.split(), "-o", "run", folder=tmp_path).stdout
    assert "The last round did worse" in said
    losses = metrics(tmp_path / "run", "valid_loss")
    kept = Potential.load(tmp_path / "run/best.mlip").provenance["best_epoch"]
    assert kept <= 70  # where the second round ends
    assert losses[kept - 1] < 0.5 * losses[-1]


def test_the_schedule_refuses_what_it_cannot_do(train, tmp_path):
    assert "at least 8 epochs" in message(
        train("clean", "a", "--schedule=adaptive", "--epochs=7", check=False)
    )
    assert "at least 6 epochs" in message(
        train("clean", "a", "--schedule=teachers", "--epochs=5", check=False)
    )
    assert "--patience would stop" in message(
        train("clean", "a", "--schedule=teachers", "--patience=5", check=False)
    )
    words = "clean.xyz", *TINY, "--schedule=adaptive", "--valid-fraction=0"
    assert "needs validation frames" in message(mlip("train", *words, folder=tmp_path, check=False))


def test_other_epochs_end_the_rounds_and_the_log_says_so(train, tmp_path):
    assert (
        "ended by"
        not in train("clean", "run", "--schedule=teachers", "--epochs=12", "--max-time=0", check=False).stdout
    )
    assert "ended by other --epochs" in train("clean", "run", "--schedule=teachers", "--epochs=18").stdout
    assert restarts(tmp_path / "run") == []


def test_a_stopped_student_of_version_5_goes_on(tmp_path):
    shutil.copy(ROOT / "tests/formats/dataset_v1.h5", tmp_path)
    (tmp_path / "run").mkdir()
    shutil.copy(ROOT / "tests/formats/checkpoint_v5.h5", tmp_path / "run/checkpoint.h5")
    said = mlip("train", "dataset_v1.h5", "-o", "run", folder=tmp_path).stdout
    assert "with 5 epochs finished" in said
    assert len(metrics(tmp_path / "run", "train_loss")) == 6


def test_related_elements_foresee_a_pair_that_never_met(tmp_path):
    random = np.random.default_rng(1)
    choices = (random.choice(ELEMENTS, 4) for _ in range(120))
    known = [cluster(symbols, random) for symbols in choices if not {"Na", "Cl"} <= set(symbols)]
    new = [cluster("Na2Cl2", random) for _ in range(10)]
    ase.io.write(tmp_path / "known.xyz", known)
    ase.io.write(tmp_path / "new.xyz", new)
    found = {}
    for out, options in ("related", []), ("apart", ["--set=periodic_table=false"]):
        mlip("train", "known.xyz", *TINY, "--epochs=40", *options, "-o", out, folder=tmp_path)
        found[out] = errors(tmp_path / out / "best.mlip", tmp_path / "new.xyz")["force_mae"]
    assert found["related"] < found["apart"] / 3

    mlip("deploy", "related", "--elements", "Na,Cl", "-o", "NaCl.mlip", folder=tmp_path)
    assert Potential.load(tmp_path / "NaCl.mlip").settings["pairs_seen"] == [1, 0, 0, 1]
    pair = [new[0].copy(), new[0].copy(), new[0].copy()]
    pair[1].positions[0, 0] += 0.005
    pair[2].positions[0, 0] -= 0.005
    middle, after, before = predict(tmp_path / "NaCl.mlip", pair, tmp_path)
    whole = predict(tmp_path / "related/best.mlip", pair[:1], tmp_path)[0]
    np.testing.assert_allclose(middle.get_forces(), whole.get_forces(), atol=1e-4)
    slope = (after.get_potential_energy() - before.get_potential_energy()) / 0.01
    assert -slope == pytest.approx(middle.get_forces()[0, 0], abs=2e-3)
