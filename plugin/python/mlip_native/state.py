"""The total charge and the multiplicity that an Atoms object states."""

import math
from typing import Any

import numpy as np
from ase import Atoms

from .library import MLIPError

# In atoms.info, in any letter case, as the trainer reads them from extended XYZ.
CHARGE_KEYS = ("charge", "total_charge")
MULTIPLICITY_KEYS = ("multiplicity", "mult", "spin_multiplicity")
STATE_KEYS = {*CHARGE_KEYS, *MULTIPLICITY_KEYS, "spin"}
SAME = 0.01  # values this near are one state, as in the core
ROUNDING = 0.1  # how far the sum of rounded values by atom may be from the whole number that is meant

Statements = dict[str, float]  # values, by the words that tell a user where each comes from


def state_keys(atoms: Atoms) -> list[Any]:
    return [key for key in atoms.info if str(key).lower() in STATE_KEYS]


def state_of(atoms: Atoms, reads_moments: bool = False) -> tuple[float | None, float]:
    """The total charge or None, and the multiplicity or 0. `reads_moments` lets magnetic moments count."""
    charges, multiplicities = statements_of(atoms, reads_moments)
    for source, value in multiplicities.items():
        if value < 1:
            raise MLIPError(f"{source} is no multiplicity; give 2S + 1")
    return _agreed(charges, "total charge"), _agreed(multiplicities, "multiplicity") or 0


def statements_of(atoms: Atoms, reads_moments: bool) -> tuple[Statements, Statements]:
    """All that is said of the charge, and of the multiplicity.

    Values by atom that are all zero are ASE's default, and say nothing. Neither do the moments of a crystal,
    which are only a first guess for DFT.
    """
    charges, multiplicities = _statements_in_info(atoms)
    by_atom = atoms.arrays.get("initial_charges")
    if by_atom is not None and by_atom.any():
        total = _rounded(by_atom.sum(), "initial charges")
        charges[f"initial charges that sum to {total:g}"] = total
    by_atom = atoms.arrays.get("initial_magmoms")
    if reads_moments and by_atom is not None and by_atom.any() and not atoms.pbc.any():
        unpaired = _rounded(np.linalg.norm(by_atom.sum(axis=0)), "initial magnetic moments")
        multiplicities[f"initial magnetic moments that sum to {unpaired:g}"] = unpaired + 1
    return charges, multiplicities


def _statements_in_info(atoms: Atoms) -> tuple[Statements, Statements]:
    charges: Statements = {}
    multiplicities: Statements = {}
    spins: Statements = {}
    for key in state_keys(atoms):
        value = _number(key, atoms.info[key])
        if math.isnan(value):
            continue
        source = f"info[{key!r}] = {value:g}"
        if key.lower() in CHARGE_KEYS:
            charges[source] = value
        elif key.lower() in MULTIPLICITY_KEYS:
            multiplicities[source] = value
        else:
            spins[source] = value

    # `spin` is 2S + 1, or 0 for no unpaired electrons. Beside a multiplicity it may also be 2S or S.
    for source, spin in spins.items():
        if not any(spin in (value - 1, (value - 1) / 2) for value in multiplicities.values()):
            multiplicities[source] = spin or 1
    return charges, multiplicities


def _number(key: str, value: Any) -> float:
    """The value as a number, which is NaN for None."""
    try:
        number = float(np.asarray(value, float).item())
        if not math.isinf(number):
            return number
    except (TypeError, ValueError):
        pass
    raise MLIPError(f"info[{key!r}] must be one finite number")


def _rounded(total: Any, what: str) -> float:
    if not math.isfinite(total):
        raise MLIPError(f"the {what} are not finite")
    whole = round(total)
    return float(whole if abs(total - whole) < ROUNDING else total)


def _agreed(statements: Statements, what: str) -> float | None:
    if not statements:
        return None
    if max(statements.values()) - min(statements.values()) > SAME:
        raise MLIPError(f"{' and '.join(statements)} disagree on the {what}; correct or remove one")
    return next(iter(statements.values()))
