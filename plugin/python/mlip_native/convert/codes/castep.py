"""CASTEP's .castep file.

ASE reads only the last run, and only if that finished. It keeps unconverged steps, and leaves the dispersion
correction out of the energy, though the forces have it.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from ase.units import GPa

from ..frames import Dropped, Job, Step, calculated, element_of
from .logs import after, before, by_runs, has, rows, sections, value, vectors

SCF_END = r"^ *(?:Final|Current total) energy"
FAILURE = "not reached the groundstate|electronic minimisation did not converge|Current total energy"
# The first that is printed is the one that the forces differentiate.
ENERGIES = ["corrected final free energy", "corrected final energy", "Final free energy", "^ *Final energy"]
FORCES = r"\*+ [\w ]*Forces \*+"
FORCE = r"\* +\S+ +\d+" + r"# *(\(cons'd\))?" * 3


def _geometries(run: str) -> Iterator[tuple[Any, Any, str]]:
    """The cell, the atoms, and all that is printed until either changes; the last are printed twice."""
    cell = None
    atoms = None
    text = ""
    for part in sections("Real Lattice|Fractional coordinates of atoms", run):
        new_cell = rows("Real Lattice", "###", part) or cell
        new_atoms = rows("Fractional coordinates of atoms", r"x +(\S+) +\d+###", part) or atoms
        if (new_cell, new_atoms) != (cell, atoms):
            yield cell, atoms, text
            cell = new_cell
            atoms = new_atoms
            text = ""
        text += part
    yield cell, atoms, text


def _forces_and_moves(results: str) -> tuple[Any, Any]:
    """From the first table, which has them unconstrained. A mark follows each component that is fixed."""
    tables = list(sections(FORCES, results))[1:]
    table = rows(FORCES, FORCE, before("Stress Tensor", tables[0])) if tables else None
    if not table:
        return vectors(table), True
    return vectors([row[::2] for row in table]), [[not mark for mark in row[1::2]] for row in table]


@by_runs(r"Welcome to .*CASTEP|Materials Studio CASTEP")
def read(run: str, path: Path, job: Job) -> Iterator[Step]:
    state = {"charge": value("net charge of system *:#", run)}
    for lattice, atoms, text in _geometries(run):
        # The correction for a finite basis begins with lower cutoffs. Later loops are of displaced atoms.
        start, *loops = sections(SCF_END, after("Calculating total energy with cut-off", text))
        if not loops or not atoms:
            if has("<-- SCF", start):
                yield Dropped.INCOMPLETE
            continue
        yield from [Dropped.NO_GEOMETRY] * (len(loops) - 1)
        if has(FAILURE, start + before(FORCES, loops[0])):
            yield Dropped.UNCONVERGED
            continue
        energies = (value(f"{name}.*=#", loops[0]) for name in ENERGIES)
        energy = next((energy for energy in energies if energy is not None), None)
        forces, moves = _forces_and_moves(loops[0])
        stress = vectors(rows(r"Stress Tensor \*", r"\* +[xyz]###", loops[0]), GPa)
        cell = vectors(lattice)
        symbols = [element_of(row[0]) for row in atoms]
        positions = np.dot(vectors(atoms), cell)
        yield calculated(symbols, positions, energy, forces, stress, cell=cell, moves=moves, state=state)
