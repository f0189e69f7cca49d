"""MLIPCalculator's numbers, beside those of the other interfaces."""

import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import ase.io
import numpy as np
import pytest
from ase import Atoms
from ase.calculators.fd import calculate_numerical_forces, calculate_numerical_stress
from decks import assert_same
from mlip_native import MLIPCalculator, MLIPError
from support import predict

pytestmark = pytest.mark.filterwarnings("ignore:.*closer than any")


def test_it_equals_mlip_eval_as_atoms_move(potential, crystal, tmp_path):
    crystal.calc = MLIPCalculator(potential)
    for step, size in enumerate([0.01, 0.01, 0.2, 0.01]):
        crystal.rattle(size, step)
        crystal.symbols[step] = "C"
        assert_same(crystal, predict(potential, [crystal], tmp_path)[0])
    assert crystal.get_potential_energies().sum() == pytest.approx(
        crystal.get_potential_energy(force_consistent=True)
    )
    np.testing.assert_allclose(crystal.get_stresses().sum(axis=0), crystal.get_stress(), atol=1e-7)


def test_float64_matches_finite_differences(potential, crystal):
    crystal.calc = MLIPCalculator(potential, dtype="float64")
    np.testing.assert_allclose(
        crystal.get_forces()[:4], calculate_numerical_forces(crystal, 1e-5, range(4)), atol=1e-6
    )
    np.testing.assert_allclose(crystal.get_stress(), calculate_numerical_stress(crystal, 1e-6), atol=1e-7)


def test_a_batch_threads_and_a_pickle_give_the_same(potential, data):
    frames = [*ase.io.read(data / "test.xyz", ":"), Atoms("C"), Atoms()]
    calculator = MLIPCalculator(potential)
    together = [results["energy"] for results in calculator.calculate_many(frames)]
    with ThreadPoolExecutor(3) as pool:
        alone = pool.map(
            lambda atoms: pickle.loads(pickle.dumps(calculator)).get_potential_energy(atoms), frames
        )
    assert list(alone) == pytest.approx(together, abs=1e-4)


def test_bad_input_is_named(potential, crystal):
    calculator = MLIPCalculator(potential)
    with pytest.raises(MLIPError, match="has no Ge; its elements are C Si"):
        calculator.get_forces(Atoms("Ge"))
    with pytest.raises(MLIPError, match="same spot"):
        calculator.get_forces(Atoms("C2"))
    with pytest.raises(MLIPError, match="absent.mlip: cannot open it"):
        MLIPCalculator("absent.mlip")
    with pytest.warns(UserWarning, match="closer than any"):
        calculator.get_forces(Atoms("C2", [[0, 0, 0], [0.5, 0, 0]]))


def test_the_commands_start_without_ase():
    subprocess.run(
        [sys.executable, "-c", "import sys, mlip_native.commands; assert 'ase' not in sys.modules"],
        check=True,
    )
