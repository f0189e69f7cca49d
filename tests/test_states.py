"""Total charge and spin in acenet, mace and nequip: spread over the atoms, or as MACE-OMOL's classes."""

import ase.io
import numpy as np
import pytest
from ase import Atoms
from ase.build import bulk
from ase.calculators.emt import EMT
from ase.calculators.singlepoint import SinglePointCalculator
from ase.cluster import Icosahedron
from decks import ELEMENTS, Deck, assert_same
from mlip_native import MLIPCalculator, MLIPError, Potential
from mlip_native.importers.compare import TOLERANCES
from support import GPU, ROOT, SMALL_MODELS, errors, message, mlip, tensors

STORED = ROOT / "tests/parity/stored"
MODELS = ["acenet", "mace", "nequip"]
STATES = {(-1, 2): -2.0, (0, 1): 0.0, (1, 2): 7.0}  # with their energies in eV


def cluster(seed, charge, multiplicity):
    """Model-labelled: EMT's copper, whose atoms shrink by 4% for each electron that the cluster lacks."""
    atoms = Atoms("Cu" + str(6 + seed % 3), Icosahedron("Cu", 2).positions[: 6 + seed % 3])
    atoms.rattle(0.06, seed=seed)
    stretch = 1 + 0.04 * charge
    stretched = Atoms(atoms.numbers, stretch * atoms.positions, calculator=EMT())
    energy = stretched.get_potential_energy() + STATES.get((charge, multiplicity), 0)
    atoms.calc = SinglePointCalculator(atoms, energy=energy, forces=stretch * stretched.get_forces())
    atoms.info = {"charge": charge, "multiplicity": multiplicity}
    return atoms


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Each structure occurs in every state, so only the state tells the labels apart."""
    folder = tmp_path_factory.mktemp("states")
    for name, seeds, states in [
        ("train", range(20), STATES),
        ("test", range(20, 26), STATES),
        ("neutral", range(20), [(0, 1)]),
        ("ions", range(20), [(-1, 2), (1, 2)]),
        ("dications", range(4), [(2, 1)]),
    ]:
        ase.io.write(folder / f"{name}.xyz", [cluster(seed, *state) for seed in seeds for state in states])
    return folder


def train(data, name, out, *options, epochs=30, **more):
    steps = ["--epochs", epochs, "--batch-atoms", 28, "--learning-rate", 0.01]
    return mlip("train", data / f"{name}.xyz", "--out", out, *steps, *options, **more)


def assert_tells_states_apart(potential, data):
    """The yardstick is the best that can be done without the state: the median of each structure's labels."""
    frames = ase.io.read(data / "test.xyz", ":")
    blind = []
    for first in range(0, len(frames), len(STATES)):
        forces = np.array([atoms.get_forces() for atoms in frames[first : first + len(STATES)]])
        blind.append(np.abs(forces - np.median(forces, axis=0)).mean())
    calculator = MLIPCalculator(potential)
    found = calculator.calculate_many(frames)
    pairs = list(zip(frames, found, strict=True))
    assert np.mean([np.abs(ours["forces"] - atoms.get_forces()).mean() for atoms, ours in pairs]) < (
        np.mean(blind) / 2
    )
    assert np.mean([abs(ours["energy"] - atoms.get_potential_energy()) for atoms, ours in pairs]) < 0.2


# ---- Training ----


@pytest.mark.parametrize("model", MODELS)
def test_training_learns_the_difference_between_states(model, data, tmp_path):
    done = train(data, "train", tmp_path, *SMALL_MODELS[model].split())
    assert "(charge, multiplicity) = (-1, 2), (0, 1), (1, 2)" in done.stdout
    assert_tells_states_apart(tmp_path / "best.mlip", data)


@pytest.fixture(scope="module")
def neutral(data):
    train(data, "neutral", data / "parent", *SMALL_MODELS["acenet"].split())
    return data / "parent/best.mlip"


def test_fine_tuning_gives_a_state_to_a_parent_that_had_none(neutral, data, tmp_path):
    assert "another total charge" in message(mlip("eval", neutral, data / "test.xyz", check=False))
    train(data, "train", tmp_path / "child", "--init", neutral)
    assert_tells_states_apart(tmp_path / "child/best.mlip", data)
    done = train(data, "dications", tmp_path / "next", "--init", tmp_path / "child/best.mlip", epochs=1)
    assert "= (-1, 2), (0, 1), (1, 2), (2, 1)" in done.stdout


def test_only_replay_keeps_the_state_of_a_parent_that_had_none(neutral, data, tmp_path):
    unstated = [Atoms(atoms.numbers, atoms.positions) for atoms in ase.io.read(data / "neutral.xyz", ":")]
    ase.io.write(tmp_path / "replay.xyz", unstated)
    options = ["--init", neutral, "--replay"]
    done = train(data, "ions", tmp_path / "kept", *options, tmp_path / "replay.xyz", epochs=1)
    assert "= (-1, 2), (0, 1), (1, 2)\n" in done.stdout
    assert "= (-1, 2), (1, 2)\n" in train(data, "ions", tmp_path / "lost", "--init", neutral, epochs=1).stdout
    done = train(data, "ions", tmp_path / "blind", *options, data / "ions.xyz", check=False)
    assert "another total charge" in message(done)


def test_a_test_frame_of_an_unknown_state_stops_the_run_before_it_trains(data, tmp_path):
    done = train(data, "train", tmp_path / "run", "--test", data / "dications.xyz", check=False)
    assert "dications.xyz" in message(done)
    assert "training never saw" in message(done)
    assert "epoch" not in done.stdout


def test_the_only_frame_of_a_state_is_never_held_out(tmp_path):
    """Half of the frames are drawn for validation, and five have a state of their own."""
    frames = [cluster(seed, max(0, seed - 4), 1) for seed in range(10)]
    ase.io.write(tmp_path / "a.xyz", frames[5:] + frames[:5])
    options = *SMALL_MODELS["acenet"].split(), "--valid-fraction", 0.5
    train(tmp_path, "a", tmp_path / "run", *options, epochs=1)
    held = Potential.load(tmp_path / "run/best.mlip").provenance["errors"]["valid"]["frames"]
    assert held <= 3  # which are among the five neutral ones


def test_fractional_charges_make_a_range_on_any_number_of_ranks(tmp_path):
    ase.io.write(tmp_path / "a.xyz", [cluster(seed, seed / 10 - 0.5, 1) for seed in range(12)])
    done = train(tmp_path, "a", tmp_path / "run", *SMALL_MODELS["acenet"].split(), epochs=1, ranks=2)
    assert "= (-0.5 to 0.6, 1)\n" in done.stdout
    calculator = MLIPCalculator(tmp_path / "run/best.mlip")
    assert np.isfinite(calculator.get_potential_energy(cluster(0, 0.25, 1)))
    with pytest.raises(MLIPError, match="never saw"):
        calculator.get_potential_energy(cluster(0, 0.7, 1))


# ---- Evaluation ----


def random_potential(model, folder):
    """It knows neutral singlets, and cations of eight atoms."""
    settings = {"layers": 2, "channels": 8, "l_max": 1, "r_max": 3.5, "charge": "any", "multiplicity": "any"}
    settings |= {"states": [0, 0, 1, 1, 8, 8, 1, 1, 2, 2, 8, 8], "state_energies": [5, -1, 0.5]}
    potential = Potential.create(model, settings, [6, 14])
    path = folder / f"{model}.mlip"
    potential.save(path)
    random = np.random.default_rng(1)
    values = tensors(path)
    values |= {name: random.normal(0, 0.5, own.shape) for name, own in values.items() if "electrons" in name}
    potential.set_values(values, 0)
    potential.save(path)
    return path


def crystal(copies=1, **state):
    atoms = bulk("SiC", "zincblende", 4.4, cubic=True)
    atoms.rattle(0.1, seed=1)
    atoms.wrap()
    atoms.info = state
    return atoms.repeat((copies, 1, 1))


@pytest.mark.parametrize("model", MODELS)
def test_a_supercell_with_as_many_times_the_charge_is_as_many_cells(model, tmp_path):
    calculator = MLIPCalculator(random_potential(model, tmp_path))
    cation, five, neutral = calculator.calculate_many(
        [crystal(charge=1, spin=2), crystal(5, charge=5, spin=6), crystal(5, charge=0, spin=1)]
    )
    assert five["energy"] == pytest.approx(5 * cation["energy"], abs=1e-4)
    np.testing.assert_allclose(five["forces"], np.tile(cation["forces"], (5, 1)), rtol=0, atol=1e-5)
    assert np.abs(five["forces"] - neutral["forces"]).max() > 1e-3


@pytest.mark.parametrize(
    "copies, periodic, state, words",
    [
        (1, True, {}, "has no total charge"),
        (1, True, {"charge": 1}, "has no multiplicity"),
        (1, True, {"charge": 1, "spin": 1}, r"never saw; give one of .* = \(0, 1\), \(1, 2\)"),
        (1, True, {"charge": 0.5, "spin": 1.5}, "never saw"),
        (1, True, {"charge": 2, "spin": 3}, "never saw"),
        (2, False, {"charge": 2, "spin": 3}, "never saw"),
        (3, True, {"charge": 1, "spin": 2}, r"too large for its charge .* \(1, 2\) in 8 atoms"),
    ],
)
def test_what_training_says_nothing_of_is_refused(copies, periodic, state, words, tmp_path):
    atoms = crystal(copies, **state)
    atoms.pbc = periodic
    with pytest.raises(MLIPError, match=words):
        MLIPCalculator(random_potential("acenet", tmp_path)).get_potential_energy(atoms)


def test_the_limit_on_size_can_be_raised(tmp_path):
    path = random_potential("acenet", tmp_path)
    mlip("deploy", path, "--set", "state_growth=3", "-o", tmp_path / "wide.mlip")
    assert np.isfinite(
        MLIPCalculator(tmp_path / "wide.mlip").get_potential_energy(crystal(3, charge=1, spin=2))
    )


@pytest.mark.parametrize("ranks, device", [(3, "cpu"), (2, "cuda")])
def test_lammps_spreads_the_state_over_all_ranks(ranks, device, tmp_path):
    deck = Deck(random_potential("acenet", tmp_path), tmp_path)
    atoms = crystal(4, charge=4, spin=5)
    pair = f"pair_style mlip device {device} charge 4 multiplicity 5\npair_coeff * * {{0}} Si C"
    deck.run(atoms, pair=pair, ranks=ranks, env=GPU)
    atoms.calc = MLIPCalculator(deck.potential)
    assert_same(deck.last(), atoms)


def test_lammps_refuses_a_box_that_has_outgrown_its_charge(tmp_path):
    deck = Deck(random_potential("acenet", tmp_path), tmp_path)
    pair = "pair_style mlip charge 1 multiplicity 2\npair_coeff * * {0} Si C"
    assert "too large for its charge" in deck.fails(crystal(), "run 1\nreplicate 3 1 1\nrun 1", pair=pair)


# ---- Classes ----


@pytest.mark.parametrize(
    "state", [{"charge": 3}, {"charge": -3}, {"charge": 0.5}, {"spin": 5}, {"spin": 1.5}]
)
def test_a_state_outside_the_classes_is_refused(state):
    words = "a whole total charge from -2 to 2 and a whole multiplicity from 1 to 4"
    with pytest.raises(MLIPError, match=words):
        MLIPCalculator(STORED / "mace_omol.mlip").get_potential_energy(Atoms("O", info=state))


def test_classes_of_charge_alone_take_no_other_multiplicity():
    with pytest.raises(MLIPError, match="another multiplicity"):
        MLIPCalculator(STORED / "mace_mixed.mlip").get_potential_energy(Atoms("O", info={"spin": 3}))


@pytest.mark.parametrize("name, keywords, state", [("mh1", "", {}), ("omol", "charge -1", {"charge": -1})])
def test_nonlinear_layers_run_on_several_ranks(name, keywords, state, tmp_path):
    deck = Deck(STORED / f"mace_{name}.mlip", tmp_path)
    atoms = crystal(3, **state)
    atoms.set_cell(1.2 * atoms.cell, scale_atoms=True)
    deck.run(atoms, pair=f"pair_style mlip {keywords}\npair_coeff * * {{0}} Si O", ranks=3)
    atoms.symbols[atoms.symbols == ELEMENTS[1]] = "O"
    atoms.calc = MLIPCalculator(deck.potential, dtype="float64")
    found = deck.last(["Si", "O"])
    assert found.get_potential_energy() == pytest.approx(
        atoms.get_potential_energy(), abs=TOLERANCES["energy"] * len(atoms)
    )
    np.testing.assert_allclose(found.get_forces(), atoms.get_forces(), rtol=0, atol=TOLERANCES["forces"])


@pytest.mark.parametrize("name", ["mh1", "omol"])
def test_nonlinear_layers_can_be_fine_tuned_on_several_states(name, data, tmp_path):
    frames = ase.io.read(data / "train.xyz", ":30")
    for atoms in frames:
        labels = atoms.calc.results
        atoms.symbols[:] = "Ti"
        atoms.calc = SinglePointCalculator(atoms, **labels)
    ase.io.write(tmp_path / "Ti.xyz", frames)
    found = []
    for epochs in 1, 10:
        run = tmp_path / str(epochs)
        train(tmp_path, "Ti", run, "--init", STORED / f"mace_{name}.mlip", "--trust-labels", epochs=epochs)
        found.append(errors(run / "best.mlip", tmp_path / "Ti.xyz")["force_mae"])
    assert found[1] < 0.7 * found[0]
