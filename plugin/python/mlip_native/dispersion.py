"""D3(BJ) without the three-body term, from the package dftd3. The core knows each functional's parameters."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from ase import Atoms
from ase.cell import Cell
from ase.data import atomic_numbers
from ase.stress import full_3x3_to_voigt_6_stress
from ase.units import Bohr, Hartree

from .library import MLIPError
from .potential import Array, Potential

VACUUM = 35  # in Å; dftd3 sums to 60 bohr
HEAVIEST = "Lr"  # beyond it, dftd3 gives zero or crashes


@dataclass(frozen=True)
class Dispersion:
    s6: float
    s8: float
    a1: float
    a2: float

    def compute(self, atoms: Atoms) -> tuple[float, Array, Array]:
        """The energy, the forces, and the virial in Voigt's order."""
        if atoms.numbers.max() > atomic_numbers[HEAVIEST]:
            raise MLIPError(f"D3 has no elements beyond {HEAVIEST}")
        interface = _interface()
        positions = atoms.positions / Bohr
        cell = _full_cell(atoms) / Bohr
        periodic = np.full(3, atoms.pbc.any())
        try:
            model = interface.DispersionModel(atoms.numbers, positions, cell, periodic)
            found = model.get_dispersion(interface.RationalDampingParam(**asdict(self), s9=0.0), grad=True)
        except RuntimeError as error:
            raise MLIPError(f"dftd3: {error}") from None
        return (
            float(found["energy"]) * Hartree,
            found["gradient"] * -Hartree / Bohr,
            full_3x3_to_voigt_6_stress(found["virial"]) * -Hartree,
        )


def choose_dispersion(potential: Potential, choice: Any) -> Dispersion | None:
    """`choice` is the calculator's argument `dispersion`."""
    if not isinstance(choice, str) and choice not in (True, False):
        raise MLIPError(f"dispersion is {choice!r}; use 'auto', True, False or a functional such as 'pbe'")
    own = potential.settings.get("dispersion_functional")
    if choice in (False, 0) or (choice == "auto" and own is None):
        return None
    changes = {} if choice in (True, "auto") else {"dispersion_functional": choice}
    if own is None and not changes:
        raise MLIPError(
            "dispersion is True, but this potential names no functional; name that of its training data, "
            "as in dispersion='pbe'"
        )
    settings = potential.derive(potential.numbers[:1], **changes).settings
    if own not in (None, settings["dispersion_functional"]):
        raise MLIPError(
            f"this potential is meant for D3 with {own or 'its own parameters'}, not {choice}; "
            "leave out the argument dispersion"
        )
    _interface()
    return Dispersion(*settings["dispersion_parameters"])


def _interface() -> Any:
    try:
        from dftd3 import interface
    except ImportError:
        raise ImportError("D3 needs another package; pip install dftd3, or pass dispersion=False") from None
    return interface


def _full_cell(atoms: Atoms) -> Array:
    """dftd3 needs three vectors, and loses images in tilted cells that are only partly periodic. So each open
    direction gets a vector at right angles to the others, which puts the images along it out of reach."""
    cell = Cell(atoms.cell.array * atoms.pbc[:, None]).complete()
    for k in np.flatnonzero(~atoms.pbc):
        cell[k] *= np.ptp(atoms.positions @ cell[k]) + VACUUM
    return np.asarray(cell)
