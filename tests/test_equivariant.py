"""l = 4, and what SevenNet's variants add. The stored models are tiny and have random weights."""

import json

import ase.io
import numpy as np
import pytest
from ase import Atoms
from decks import Deck
from mlip_native import MLIPError, Potential
from mlip_native.importers.common import coupling
from mlip_native.importers.compare import predict, random_structure
from support import GPU, ROOT, metrics, mlip, tensors

STORED = ROOT / "tests/parity/stored"
WIDTHS = {"channels": 3, "layers": 2, "r_max": 4}


@pytest.mark.parametrize("l1, l2", [(4, 1), (3, 4), (4, 4)])
def test_the_couplings_of_degree_four_are_an_orthogonal_matrix(l1, l2):
    blocks = [coupling(l1, l2, l3).reshape(-1, 2 * l3 + 1) for l3 in range(abs(l1 - l2), l1 + l2 + 1)]
    matrix = np.hstack([block / np.linalg.norm(block[:, 0]) for block in blocks])
    np.testing.assert_allclose(matrix @ matrix.T, np.eye(len(matrix)), atol=1e-12)


@pytest.mark.parametrize(
    "model, settings",
    [("acenet", {"state_l_max": 4}), ("mace", {"hidden_l": 2}), ("nequip", {"layers": 3}), ("allegro", {})],
)
def test_with_l_of_four_the_forces_turn_with_the_structure_and_are_the_slope(model, settings):
    potential = Potential.create(model, WIDTHS | {"l_max": 4} | settings, [8, 14], dtype="float64")
    atoms = random_structure([8, 14], 6, packing=1, periodic=False, seed=1)
    forces = predict(potential, atoms)["forces"]
    size = np.abs(forces).max()
    assert size > 1e-6

    def results_at(positions):
        moved = atoms.copy()
        moved.positions = positions
        return predict(potential, moved)

    axis = np.array([0.3, -1.1, 0.7])
    mirror = np.eye(3) - 2 * np.outer(axis, axis) / np.vdot(axis, axis)
    np.testing.assert_allclose(
        results_at(atoms.positions @ mirror)["forces"], forces @ mirror, atol=1e-9 * size
    )
    step = 1e-5 * forces / size
    fall = results_at(atoms.positions - step)["energy"] - results_at(atoms.positions + step)["energy"]
    assert fall == pytest.approx(2 * np.vdot(step, forces), rel=1e-5)
    with pytest.raises(MLIPError, match="l_max"):
        Potential.create(model, {"l_max": 5}, [14])


@pytest.mark.parametrize("state_l_max, sees_twist", [(0, False), (1, True)])
def test_acenet_sees_a_dihedral_angle_through_its_tensors_alone(state_l_max, sees_twist):
    """Only the three bonds of the chain are within the cutoff, so a twist changes no distance or angle."""
    settings = {"r_max": 2, "layers": 2, "channels": 8, "radial_gain": 30, "state_l_max": state_l_max}
    potential = Potential.create("acenet", settings, [6], dtype="float64")
    energies = []
    for twist in 0, 2:
        end = [2.5, 1.1 * np.cos(twist), 1.1 * np.sin(twist)]
        chain = Atoms("C4", [[-1, 1.1, 0], [0, 0, 0], [1.5, 0, 0], end])
        energies.append(predict(potential, chain)["energy"])
    difference = abs(energies[0] - energies[1])
    assert difference > 1e-6 if sees_twist else difference < 1e-12


def test_a_bare_start_is_refused_for_several_elements():
    with pytest.raises(MLIPError, match="starts_bare is for one element"):
        Potential.create("acenet", {"starts_bare": True}, [8, 14])


@pytest.mark.parametrize(
    "name, parameter",
    [
        ("sevennet_heads", "layer1.up.bias"),
        ("sevennet_solid", "layer1.mix.bias"),
        ("nequip_l4", "layer1.up.4e"),
        ("allegro_l4", "layer0.product"),
    ],
)
def test_it_is_fine_tuned_and_then_runs_on_two_ranks(name, parameter, data, crystal, tmp_path):
    frames = ase.io.read(data / "train.xyz", "::6")
    for atoms in frames:
        atoms.numbers[atoms.numbers == 6] = 8  # the parents have no carbon
        atoms.calc.atoms = atoms.copy()
    ase.io.write(tmp_path / "few.xyz", frames)
    parent = STORED / f"{name}.mlip"
    options = "--epochs 6 --learning-rate 0.03 --out run".split()
    mlip("train", "few.xyz", "--init", parent, *options, folder=tmp_path)
    errors = metrics(tmp_path / "run", "valid_force_mae")
    assert errors[-1] < 0.9 * errors[0]
    assert (tensors(parent)[parameter] != tensors(tmp_path / "run/best.mlip")[parameter]).all()
    deck = Deck(tmp_path / "run/best.mlip", tmp_path)
    deck.run(crystal, "fix md all nve\nrun 2", pair="pair_style mlip\npair_coeff * * {0} Si O", ranks=2)
    deck.check(["Si", "O"])


@pytest.mark.parametrize("name", ["sevennet_solid", "allegro_l4"])
def test_the_gpu_agrees_with_the_original(name, tmp_path):
    """The first has biases too. The product of the second is so long that it is written in another order."""
    case = json.loads((STORED / f"{name}.json").read_text())[2]
    ase.io.write(tmp_path / "in.xyz", Atoms(**case["atoms"]))
    mlip(
        "eval",
        STORED / f"{name}.mlip",
        "in.xyz",
        "--device",
        "cuda",
        "-o",
        "out.xyz",
        folder=tmp_path,
        env=GPU,
    )
    np.testing.assert_allclose(
        ase.io.read(tmp_path / "out.xyz").get_forces(), case["results"]["forces"], rtol=0, atol=2e-4
    )
