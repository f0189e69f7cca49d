"""SIESTA's output.

dpdata gives its virial the wrong sign, leaves the entropy out of the energy, and keeps unconverged steps.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from ase.units import Bohr

from ..frames import Dropped, Job, Step, calculated
from .logs import before, by_runs, has, last, rows, sections, value, vectors

STEP = r"Begin .*= *\d+ *$|^ +Single-point calculation"
POSITIONS = r"outcoor: Atomic coordinates \((\w+)\)"


def _positions(step: str, cell: Any) -> Any:
    heading = last(POSITIONS, step)
    if not heading:
        return None
    found = vectors(rows(POSITIONS, "###", step))
    if heading[1] == "fractional":
        return found @ cell if np.shape(cell) == (3, 3) else None
    units = {"Ang": 1, "Bohr": Bohr}
    return units[heading[1]] * found if heading[1] in units else None


@by_runs(r"WELCOME TO SIESTA")
def read(run: str, path: Path, job: Job) -> Iterator[Step]:
    header, *steps = sections(STEP, run)
    table = rows(r"siesta: Atomic coordinates \(Bohr\) and species", r"siesta:### +(\d+)", header) or []
    numbers = [
        int(value(rf"Species number: +{row[3]} .*Atomic number: +(-?\d+)", header) or 0) for row in table
    ]
    state = {"charge": value("Net charge of the system *=#", header)}
    cell = None
    if table and not steps:  # a single point may have no heading
        steps = [header]
    for count, step in enumerate(steps):
        start = before(r"siesta: E_KS\(eV\)", step)
        if "outcell" in start:
            cell = vectors(rows("outcell: Unit cell vectors", "###", start))
        positions = _positions(start, cell) if count else vectors([row[:3] for row in table], Bohr)
        if has("SCF_NOT_CONV|SCF did not converge", step):
            yield Dropped.UNCONVERGED
        elif positions is None:
            yield Dropped.NO_GEOMETRY
        else:
            energy = value(r"siesta: E_KS\(eV\) *=#", step)
            iteration = last(r"^ *(?:scf|siesta): +\d+#####", start)  # Harris, Kohn-Sham, free energy, ...
            if energy is not None and iteration:
                energy += float(iteration[3]) - float(iteration[2])
            table_of_forces = rows("siesta: Atomic forces", r"(?:siesta: +)?\d+###", step)
            stress = vectors(rows(r"Stress tensor \(static\)", r"(?:siesta:)?###", step))
            forces = vectors(table_of_forces or None)  # without WriteForces only their sum is printed
            yield calculated(numbers, positions, energy, forces, stress, cell=cell, state=state)
