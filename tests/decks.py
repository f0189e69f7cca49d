"""Runs decks on given atoms, and compares what LAMMPS found with mlip-eval."""

import re

import ase.io
import numpy as np
import pytest
from ase.data import atomic_numbers
from mlip_native import Potential
from support import OBSERVE, lammps, predict, read_snapshot, snapshot, tensors

ELEMENTS = ["Si", "C"]


class Deck:
    def __init__(self, potential, folder):
        self.potential, self.folder = potential, folder

    def run(self, atoms, commands="run 1", before="", pair=None, units="metal", **options):
        """Runs the commands on the atoms; `before` precedes the box, and {} in `pair` is the potential.

        By default it is a step that moves nothing, since `run 0` is in float64 and never on a GPU.
        """
        ase.io.write(self.folder / "atoms.data", atoms, "lammps-data", specorder=ELEMENTS, masses=True)
        boundary = " ".join("p" if periodic else "s" for periodic in atoms.pbc)
        pair = (pair or "pair_style mlip\npair_coeff * * {0} Si C").format(self.potential)
        setup = (
            f"plugin load mlipplugin.so\nunits {units}\nboundary {boundary}\n{before}\nread_data atoms.data"
        )
        script = "\n".join([setup, pair, "neighbor 0.6 bin", OBSERVE, commands, snapshot("last")])
        return lammps(script, self.folder, timeout=120, **options)

    def last(self, elements=ELEMENTS):
        return read_snapshot(self.folder, "last", elements)

    def check(self, elements=ELEMENTS):
        """Asserts that the last state has the energy, forces and stress of its atoms."""
        found = self.last(elements)
        assert_same(found, predict(self.potential, [found], self.folder)[0])
        return found

    def fails(self, atoms, *arguments, **options):
        done = self.run(atoms, *arguments, check=False, **options)
        assert done.returncode != 0
        messages = re.findall(r"ERROR(?::| on proc ).*", done.stdout)  # it may follow a line left unfinished
        assert len(messages) == 1, done.stdout + done.stderr
        return messages[0]


def assert_same(found, expected):
    assert found.get_potential_energy() == pytest.approx(
        expected.get_potential_energy(), abs=1e-6 * len(found)
    )
    np.testing.assert_allclose(found.get_forces(), expected.get_forces(), rtol=0, atol=1e-4)
    np.testing.assert_allclose(found.get_stress(), expected.get_stress(), rtol=0, atol=2e-6)


def with_shifted_reference(path, symbol, shift, output):
    potential, values = Potential.load(path), tensors(path, spread=True)
    is_shifted = np.array(potential.numbers) == atomic_numbers[symbol]
    potential.set_values(values, values["reference_energies"] + shift * is_shifted)
    potential.save(output)
    return output
