"""Gaussian's log.

ASE reads only the first job, keeps unconverged steps, and pairs forces with positions in other axes.
Neither it nor dpdata reads the charge, or the energy of an excited state.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from ase.units import Bohr, Hartree

from ..frames import Dropped, Job, Step, calculated
from .logs import Table, before, by_runs, every, has, pieces_ending_with, rows, sections, value, vectors

ORIENTATION = "(?:Input|Z-Matrix|Standard) orientation:"
FORCES = r"Forces \(Hartrees/Bohr\)"
# Each improves on those that are printed before it.
ENERGY = (
    r"(?:SCF Done: +\S+|^ Energy|Recovered energy|EUMP[23]|UMP4\(\w+\)|^ E2\(.*E\(\w+\)|converged\. E\(Corr\)"
    r"|^ CCSD\(T\)|^ QCISD\(T\)|Total Energy, E\(\S+\)|extrapolated energy|Counterpoise corrected energy) *=#"
)
TRANSLATION = "-2"  # the atomic number of a cell's vector


def _is_unconverged(step: str) -> bool:
    """SCF=XQC goes on after a failure, so only the last loop counts."""
    *loops, rest = pieces_ending_with("SCF Done", step)
    return "Convergence failure" in rest or "Convergence criterion not met" in "".join([*loops[-1:], rest])


def _step(table: Table, energy: float, forces: Table | None, state: dict[str, float | None]) -> Step:
    """Rows whose atomic number is not positive are dummy atoms, or the vectors of a cell."""
    atoms = [row for row in table if int(row[0]) > 0]
    sides = vectors([row for row in table if row[0] == TRANSLATION])
    if forces:
        forces = [row for row in forces if int(row[0]) > 0]
    return calculated(
        [int(row[0]) for row in atoms],
        vectors(atoms),
        energy,
        vectors(forces, Hartree / Bohr),
        cell=np.vstack([sides, np.zeros((3 - len(sides), 3))]),
        pbc=np.arange(3) < len(sides),
        state=state,
    )


@by_runs("Entering Gaussian System")
def read(run: str, path: Path, job: Job) -> Iterator[Step]:
    state: dict[str, float | None] = {}
    given = None  # the input orientation, until a step has used it
    for part in sections(ORIENTATION, run):
        table = rows(ORIENTATION, r"\d+ +(-?\d+)(?: +\d+)?###", part)
        if not part.startswith("Standard"):
            given = table
        step = before(r"Numerically differentiating|termination", part)
        energy = value(ENERGY, before(FORCES, step), Hartree)
        forces = rows(FORCES, r"\d+ +(-?\d+)###", before("termination", part))
        if _is_unconverged(part):
            yield Dropped.UNCONVERGED
        elif energy is not None and forces and not given:
            yield Dropped.TURNED
        elif energy is not None and table:
            yield _step(given or table, energy, forces, state)
        elif table is not None and run.endswith(part) and not has("Normal termination", part):
            yield Dropped.INCOMPLETE
        if energy is not None:
            given = None
        states = every(r"Charge *= *(-?\d+) +Multiplicity *= *(\d+)", part)
        if states:  # the first is that of the whole system, and it holds for the steps that follow
            charge, multiplicity = states[0]
            state = {"charge": int(charge), "multiplicity": int(multiplicity)}
