"""ORCA's output.

ASE refuses a job that did not finish, and misses the gradients of MP2 and double hybrids.
dpdata reads one step. Neither reads the multiplicity.
"""

from collections.abc import Iterator
from pathlib import Path

from ase.units import Bohr, Hartree

from ..frames import Dropped, Job, Step, calculated, element_of
from .logs import by_runs, every, has, number, rows, sections, value, vectors

POSITIONS = r"CARTESIAN COORDINATES \(ANGSTROEM\)"
STATE = {"charge": r"Total Charge +Charge +\.+ *(-?\d+)", "multiplicity": r"Multiplicity +Mult +\.+ *(\d+)"}


@by_runs(r"\* O   R   C   A \*")
def read(run: str, path: Path, job: Job) -> Iterator[Step]:
    state: dict[str, float | None] = {}
    for step in sections(POSITIONS, run):
        state |= {name: value(pattern, step) for name, pattern in STATE.items() if has(pattern, step)}
        atoms = rows(POSITIONS, r"(\S+)###", step)
        if atoms is None:
            continue
        if has("SCF NOT CONVERGED|not fully converged", step):
            yield Dropped.UNCONVERGED
            continue
        energies = every("FINAL SINGLE POINT ENERGY#", step)
        gradient = rows("The final MP2 gradient", r"\d+ *:###", step)
        if gradient is None:
            gradient = rows(r"^CARTESIAN GRADIENT", r"\d+ +\S+ *:###", step)
        yield calculated(
            [element_of(row[0]) for row in atoms],
            vectors(atoms),
            Hartree * number(energies[0]) if energies else None,
            vectors(gradient, -Hartree / Bohr),
            state=state,
        )
