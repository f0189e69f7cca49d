"""The spreads and the novelty of a single potential and of a committee, through each interface."""

import copy
import pickle
import re

import ase.io
import numpy as np
import pytest
from ase.build import bulk
from ase.calculators.calculator import PropertyNotImplementedError
from ase.neighborlist import neighbor_list
from decks import Deck
from mlip_native import MLIPCalculator, Potential
from support import GPU, ROOT, SMALL_MODELS, message, mlip, predict, tensors

ALL = ["force_spread", "energy_spread", "stress_spread", "novelty"]
FORMATS = ROOT / "tests/formats"
pytestmark = pytest.mark.filterwarnings("ignore:.*atoms \\d+ and \\d+")


def spreads(path, frames, properties=ALL, **options):
    return MLIPCalculator(path, **options).calculate_many(frames, properties)


def gathered(results, name):
    return np.concatenate([np.atleast_1d(each[name]) for each in results])


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


def ranks_of(values):
    return np.argsort(np.argsort(values))


def diamond(scale=1):
    return bulk("Si", a=5.431 * scale, cubic=True).repeat(2)


def test_the_spreads_have_the_size_of_the_errors(silicon):
    frames = ase.io.read(silicon.parent / "test.xyz", ":")
    results = spreads(silicon, frames)
    misses = np.linalg.norm(gathered(results, "forces") - np.vstack([a.get_forces() for a in frames]), axis=1)
    assert 1 / 1.5 < rms(misses) / rms(gathered(results, "force_spread")) < 1.5
    assert np.corrcoef(ranks_of(misses), ranks_of(gathered(results, "force_spread")))[0, 1] > 0.5
    for name, label in ("energy", ase.Atoms.get_potential_energy), ("stress", ase.Atoms.get_stress):
        misses = gathered(results, name) - np.hstack(list(map(label, frames)))
        assert 1 / 2.5 < rms(misses) / rms(gathered(results, f"{name}_spread")) < 2.5  # of only eight frames
    assert gathered(results, "novelty").max() < 1


@pytest.mark.parametrize("scale", [0.88, 1.2])
def test_a_perfect_crystal_far_from_the_data_is_unsure(silicon, scale):
    near, far = spreads(silicon, [diamond(), diamond(scale)])
    assert abs(far["forces"]).max() < 1e-4
    assert near["novelty"].max() < 1 < far["novelty"].min()
    for name in ALL:
        assert np.min(far[name]) > 3 * np.max(near[name])


def test_they_follow_from_the_features(potential, crystal):
    (found,) = spreads(potential, [crystal], [*ALL, "features"])
    stored, model = tensors(potential, spread=True), Potential.load(potential)
    own = (found["features"] ** 2).sum(axis=1)
    i, j, r = neighbor_list("ijd", crystal, model.cutoff)
    weights = (1 - r / model.cutoff) ** 3
    d = (own + (np.bincount(i, weights * own[j]) + 1e-3 * own) / (np.bincount(i, weights) + 1e-3)) / 2
    force, energy, virial = (a * (b + d) ** c for a, b, c in stored["spread.laws"].reshape(3, 3))
    gains = stored["spread.gains"][[model.numbers.index(z) for z in crystal.numbers]]
    np.testing.assert_allclose(found["novelty"] ** 2, d / stored["spread.limit"], rtol=1e-4)
    np.testing.assert_allclose(found["force_spread"], gains * force, rtol=1e-4)
    assert found["energy_spread"] == pytest.approx(energy.sum(), rel=1e-4)
    assert found["stress_spread"] == pytest.approx(virial.sum() / crystal.get_volume(), rel=1e-4)


def test_the_training_atoms_features_are_white(potential, data):
    frames = ase.io.read(data / "train.xyz", ":")
    features = gathered(spreads(potential, frames, ["features"]), "features")
    for number in 6, 14:
        own = features[np.hstack([atoms.numbers for atoms in frames]) == number]
        assert (own**2).sum(axis=1).mean() == pytest.approx(1, abs=0.2)
        assert np.linalg.norm(own.mean(axis=0)) < 0.1


def test_they_keep_the_symmetries_and_change_no_other_result(potential, crystal):
    turned = crystal.repeat((2, 1, 1))[::-1]
    turned.rotate(40, (1, 2, 3), rotate_cell=True)
    one, two = spreads(potential, [crystal, turned])
    (precise,) = spreads(potential, [crystal], dtype="float64")
    np.testing.assert_allclose(two["force_spread"][::-1], np.tile(one["force_spread"], 2), rtol=2e-3)
    np.testing.assert_allclose(precise["force_spread"], one["force_spread"], rtol=2e-3)
    assert two["energy_spread"] == pytest.approx(2 * one["energy_spread"], rel=1e-3)
    assert two["stress_spread"] == pytest.approx(one["stress_spread"], rel=1e-3)
    np.testing.assert_array_equal(spreads(potential, [crystal, turned], [])[0]["forces"], one["forces"])


def test_the_calculator_computes_them_only_on_request(potential, crystal):
    (expected,) = spreads(potential, [crystal])
    crystal.calc = calc = MLIPCalculator(potential)
    crystal.get_forces()
    assert calc.calculation_required(crystal, ["force_spread"])
    for each in copy.deepcopy(calc), pickle.loads(pickle.dumps(calc)), calc:
        np.testing.assert_allclose(each.results["force_spread"], expected["force_spread"], rtol=1e-3)
    assert not calc.calculation_required(crystal, ALL) and not set(ALL) & set(calc.results)
    crystal.rattle(0.1)
    assert calc.get_property("novelty", crystal).mean() > expected["novelty"].mean()
    with pytest.raises(KeyError, match="name it in the properties"):
        calc.calculate_many([crystal])[0]["force_spread"]


def test_a_potential_without_a_record_says_so(tmp_path):
    old = FORMATS / "potential_v1.mlip"
    atoms = ase.Atoms(Potential.load(old).numbers[:1])
    assert not spreads(old, [atoms], ["force_spread"])[0]["force_spread"].any()
    with pytest.raises(PropertyNotImplementedError, match="no record of its training data"):
        spreads(old, [atoms], ["novelty"])
    done = mlip("eval", old, "a.xyz", "--select", 2, "-o", "b.xyz", folder=tmp_path, check=False)
    assert "--select needs a spread" in message(done)


def test_fewer_elements_keep_them(potential, tmp_path):
    mlip("deploy", potential, "--elements", "Si", "-o", "Si.mlip", folder=tmp_path)
    (whole,), (trimmed,) = (spreads(path, [diamond(0.9)]) for path in (potential, tmp_path / "Si.mlip"))
    for name in ALL:
        np.testing.assert_allclose(trimmed[name], whole[name], rtol=1e-3)


def test_fine_tuning_calibrates_anew(potential, silicon, crystal, tmp_path):
    frames = silicon.parent / "test.xyz"
    options = "--elements all --epochs 2 --out tuned --trust-labels".split()
    mlip("train", frames, "--init", potential, *options, folder=tmp_path)
    tuned = tmp_path / "tuned/best.mlip"
    assert (
        spreads(tuned, [diamond()])[0]["novelty"].max()
        < 1
        < spreads(potential, [diamond()])[0]["novelty"].min()
    )
    assert spreads(tuned, [crystal])[0]["novelty"][crystal.numbers == 6].min() >= 2


def test_no_epochs_give_them_to_a_potential_and_change_nothing_else(silicon, tmp_path):
    Potential.load(silicon).derive(spread=None).save(tmp_path / "bare.mlip")
    command = ["train", silicon.parent / "si.xyz", "--epochs", 0, "--out", "run"]
    assert "add --init" in message(mlip(*command, folder=tmp_path, check=False))
    assert "reference energy" not in mlip(*command, "--init", "bare.mlip", folder=tmp_path, ranks=2).stdout
    assert not mlip("deploy", "run", "-o", "new.mlip", folder=tmp_path).stderr
    for name, values in tensors(silicon).items():
        np.testing.assert_array_equal(tensors(tmp_path / "new.mlip")[name], values)
    (expected,), (found,) = (spreads(path, [diamond(0.9)]) for path in (silicon, tmp_path / "new.mlip"))
    for name in ALL:
        np.testing.assert_allclose(found[name], expected[name], rtol=1e-2)


def test_easy_validation_frames_leave_the_spreads_as_large_as_the_training_errors(silicon, tmp_path):
    train = silicon.parent / "test.xyz"
    predict(silicon, ase.io.read(silicon.parent / "si.xyz", "::8"), tmp_path)
    options = "--valid predicted.xyz --epochs 0 --trust-labels --out run".split()
    mlip("train", train, "--init", silicon, *options, folder=tmp_path)
    frames = ase.io.read(train, ":")
    results = spreads(tmp_path / "run/best.mlip", frames)
    misses = gathered(results, "energy") - [atoms.get_potential_energy() for atoms in frames]
    assert rms(misses) / rms(gathered(results, "energy_spread")) == pytest.approx(1, abs=0.4)


def test_a_poor_fit_to_energies_alone_is_not_sure_of_its_forces(silicon, tmp_path):
    train = silicon.parent / "si.xyz"
    options = "--forces-key none --stress-key none --preset fast --epochs 1 --learning-rate 1e-6 --out run"
    mlip("train", train, *options.split(), folder=tmp_path)
    frames = ase.io.read(train, "::8")
    results = spreads(tmp_path / "run/best.mlip", frames)
    misses = np.linalg.norm(gathered(results, "forces") - np.vstack([a.get_forces() for a in frames]), axis=1)
    assert 1 / 5 < rms(gathered(results, "force_spread")) / rms(misses) < 5


def test_a_stopped_run_has_them_and_resumes_to_the_same(silicon, tmp_path):
    options = [
        silicon.parent / "test.xyz",
        *"--preset fast --epochs 3 --batch-atoms 999 --trust-labels".split(),
    ]
    stopped = mlip("train", *options, "--out", "a", "--max-time", 0, folder=tmp_path, ranks=2, check=False)
    assert stopped.returncode == 75
    mlip("deploy", "a", "-o", "early.mlip", folder=tmp_path)
    near, far = spreads(tmp_path / "early.mlip", [ase.io.read(options[0]), diamond(0.8)])
    assert near["novelty"].max() < 1 < far["novelty"].min()
    for folder in "ab":
        mlip("train", *options, "--out", folder, folder=tmp_path, ranks=2)
    np.testing.assert_equal(*(tensors(tmp_path / folder / "best.mlip", spread=True) for folder in "ab"))


def test_the_released_format_gives_the_same_spreads():
    """These values must never change."""
    (found,) = spreads(FORMATS / "potential_v2.mlip", [bulk("CuAu", "cesiumchloride", a=3)])
    assert [np.mean(found[name]) for name in ALL] == pytest.approx(
        [4.2017, 0.3076, 0.088377, 0.82683], rel=1e-3
    )


@pytest.mark.parametrize("model", SMALL_MODELS)
def test_every_model_has_them(data, tmp_path, model):
    frames = ase.io.read(data / "test.xyz", ":2")
    ase.io.write(tmp_path / "two.xyz", frames)
    options = f"{SMALL_MODELS[model]} --cutoff 3.5 --epochs 1 --trust-labels --out run".split()
    mlip("train", "two.xyz", *options, folder=tmp_path)
    frames[1].set_cell(frames[1].cell * 0.85, scale_atoms=True)
    near, far = spreads(tmp_path / "run/best.mlip", frames)
    assert near["novelty"].max() < 1 < far["novelty"].max()
    assert 0 < near["force_spread"].mean() < far["force_spread"].mean()


def test_mlip_eval_writes_them_and_selects_by_them(silicon, tmp_path):
    frames = [*ase.io.read(silicon.parent / "test.xyz", ":4"), diamond(1.2), diamond(1.2), diamond(0.88)]
    written = predict(silicon, frames, tmp_path)
    for atoms, expected in zip(written, spreads(silicon, frames), strict=True):
        for name in ALL:
            np.testing.assert_allclose((atoms.info | atoms.arrays)[name], expected[name], rtol=2e-3)
    mlip("eval", silicon, "predicted.xyz", "--select", 2, "-o", "picked.xyz", folder=tmp_path)
    picked = ase.io.read(tmp_path / "picked.xyz", ":")
    assert [atoms.get_volume() / diamond().get_volume() for atoms in picked] == pytest.approx(
        [1.2**3, 0.88**3]
    )


def test_mlip_eval_says_how_many_frames_have_left_the_data(silicon, tmp_path):
    usual, stretched = diamond(), diamond(1.2)
    for frames, warns in ([usual, usual], False), ([usual, stretched], True):
        ase.io.write(tmp_path / "in.xyz", frames)
        said = mlip("eval", silicon, "in.xyz", "-o", f"{warns}.xyz", folder=tmp_path).stderr
        assert ("of 2 frames have left" in said, "1 of 2 frames have left" in said) == (warns, warns)


def test_a_committee_gives_them_too(committee, tmp_path):
    frames = [ase.io.read(committee.parent / "test.xyz", 0), diamond(1.2)]
    members = [spreads(committee.parent / f"three/{k}/best.mlip", frames) for k in (1, 2, 3)]
    for k, found in enumerate(spreads(committee, frames)):
        energies, stresses = ([member[k][name] for member in members] for name in ("energy", "stress"))
        assert found["energy_spread"] == pytest.approx(np.std(energies, ddof=1), rel=1e-6)
        assert found["stress_spread"] == pytest.approx(rms(np.std(stresses, axis=0, ddof=1)), rel=1e-6)
        np.testing.assert_array_equal(found["novelty"], members[0][k]["novelty"])
    predict(committee, frames, tmp_path)
    mlip("eval", committee, "unlabelled.xyz", "--select", 1, "-o", "picked.xyz", folder=tmp_path)
    assert ase.io.read(tmp_path / "picked.xyz").info["max_force_spread"] < 1e-4  # the crystal


# ---- LAMMPS ----

ASK = """velocity all create 1000 1 loop geom
fix md all nve
fix s all pair 2 mlip spread 1 novelty 1 energy_spread 1 virial_spread 1
dump d all custom 4 s*.dump f_s[*]
dump_modify d sort id format float %.9g
neigh_modify every 3 check no
run 4"""


def check_fix_pair(deck, elements):
    atoms = deck.last(elements)
    (expected,) = spreads(deck.potential, [atoms])
    force, novelty, energy, virial = np.loadtxt(deck.folder / "s4.dump", skiprows=9).T
    np.testing.assert_allclose(force, expected["force_spread"], rtol=3e-3)
    np.testing.assert_allclose(novelty, expected["novelty"], rtol=3e-3)
    assert energy.sum() == pytest.approx(expected["energy_spread"], rel=3e-3)
    assert virial.sum() / atoms.get_volume() == pytest.approx(expected["stress_spread"], rel=3e-3)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_fix_pair_on_two_ranks(deck, crystal, device):
    pair = f"pair_style mlip device {device}\npair_coeff * * {{0}} Si C"
    deck.run(crystal, ASK, pair=pair, ranks=2, env=GPU)
    check_fix_pair(deck, ["Si", "C"])


def test_fix_pair_with_charges_and_dispersion(data, crystal, tmp_path):
    frames = ase.io.read(data / "test.xyz", ":2")
    for atoms in frames:
        atoms.arrays["REF_charges"] = np.where(atoms.numbers == 6, -0.3, 0.3)
    ase.io.write(tmp_path / "two.xyz", frames)
    options = "--preset fast --coulomb --d3 pbe --cutoff 3.5 --epochs 1 --trust-labels --out run".split()
    mlip("train", "two.xyz", *options, folder=tmp_path)
    deck = Deck(tmp_path / "run/best.mlip", tmp_path)
    deck.run(crystal, ASK, pair="pair_style mlip field 0.1 0 0\npair_coeff * * {0} Si C", ranks=2)
    check_fix_pair(deck, ["Si", "C"])


def test_fix_pair_with_a_committee(committee, tmp_path):
    deck, atoms = Deck(committee, tmp_path), ase.io.read(committee.parent / "test.xyz", 6)
    deck.run(atoms, ASK, pair="pair_style mlip committee first\npair_coeff * * {0} Si Si", ranks=2)
    check_fix_pair(deck, ["Si", "Si"])


def test_a_run_says_when_and_where_it_left_the_data(silicon, tmp_path):
    deck = Deck(silicon, tmp_path)
    commands = "velocity all create 300 1 loop geom\nfix md all nve\nrun 6\nunfix md\n"
    commands += "group last id 64\ndisplace_atoms last move 0.7 0.7 -0.7\nrun 20"
    outputs, forces = [], []
    for every in 0, 10:
        pair = f"pair_style mlip sample {every}\npair_coeff * * {{0}} Si Si"
        outputs.append(deck.run(diamond(), commands, pair=pair, ranks=2).stdout)
        forces.append(deck.last(["Si", "Si"]).get_forces())
    np.testing.assert_array_equal(*forces)
    assert "left the training data" not in outputs[0]
    pattern = r"step (\d+): (\d+) of 64 atoms have left .* atom (\d+) \(Si\) at (.*), with a novelty of (\S+)"
    ((step, count, worst, where, value),) = re.findall(pattern, outputs[1])
    atoms = deck.last(["Si", "Si"])
    novelty = spreads(silicon, [atoms])[0]["novelty"]
    assert (int(step), int(count), int(worst)) == (10, (novelty > 1).sum(), novelty.argmax() + 1)
    assert float(value) == pytest.approx(novelty.max(), abs=0.02)
    np.testing.assert_allclose(np.array(where.split(), float), atoms.positions[novelty.argmax()], atol=0.01)


def test_it_samples_by_default_but_not_the_trials_of_monte_carlo(silicon, tmp_path):
    deck, pair = Deck(silicon, tmp_path), "pair_style mlip{}\npair_coeff * * {{0}} Si Si"
    assert "step 0: 64 of 64 atoms have left" in deck.run(diamond(1.2), pair=pair.format("")).stdout
    trials = "fix w all widom 1 3 1 1 300 full_energy\nrun 3"
    assert "have left" not in deck.run(diamond(), trials, pair=pair.format(" sample 1")).stdout
