"""Quantum ESPRESSO's pw.x.

ASE reads its geometries. Its whole reader keeps unconverged steps, loses the charge and the fixed atoms,
and takes the first energy of a hybrid functional's loop.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from ase.io.espresso import get_atomic_positions, get_cell_parameters, parse_pwo_start, units

from ..frames import Dropped, Job, Step, calculated
from .logs import after, before, by_runs, every, has, last, rows, sections, value, vectors

RYDBERG = units["Ry"]
BOHR = units["Bohr"]
ROUNDING = 1e-8  # Ry, the last digit of the accuracy that is printed
HAS_LOOP = r"^!|convergence NOT achieved|iteration \#"
ENERGY = r"^!+ +total energy *=#"


def _state(header: str) -> dict[str, float | None]:
    valences = {row[0]: float(row[1]) for row in rows("atomic species +valence", r"(\S+)#", header) or []}
    kinds = every(r"\d+ +(\S+) +tau\(", before("Crystallographic axes", header))
    electrons = value("number of electrons *=#", header)
    spins = last(r"\(up:#, down:#\)", header)
    return {
        "charge": round(sum(valences[k] for k in kinds) - electrons, 4) if valences and electrons else None,
        "multiplicity": abs(float(spins[1]) - float(spins[2])) + 1 if spins else None,
    }


def _moves(run: str, count: int) -> Any:
    """The positions after the first step show which are fixed."""
    table = rows("^ATOMIC_POSITIONS", r"\S+###(?: +([01]) +([01]) +([01]))?", before("Writing output", run))
    if not table or len(table) != count:
        return True
    return [[flag != "0" for flag in row[3:]] for row in table]


def _is_unconverged(step: str, threshold: float) -> bool:
    """With scf_must_converge off, the last iteration claims to have converged."""
    accuracy = every("estimated scf accuracy *<#", after(ENERGY, step))
    is_inaccurate = bool(accuracy) and float(accuracy[0]) > 2 * threshold + ROUNDING
    return is_inaccurate or "convergence NOT achieved" in step


@by_runs("Program PWSCF")
def read(run: str, path: Path, job: Job) -> Iterator[Step]:
    if not has(HAS_LOOP, run):
        return
    header = before("Self-consistent Calculation|^!", run)
    start = parse_pwo_start(header.splitlines())
    symbols = start["symbols"]
    cell = start["cell"]
    positions = start["positions"]
    state = _state(header)
    moves = _moves(run, len(symbols))
    threshold = value("convergence threshold *=#", header) or np.inf

    for step in sections("^CELL_PARAMETERS|^ATOMIC_POSITIONS", run):
        lines = step.splitlines()
        if step.startswith("CELL_PARAMETERS") and len(lines) > 3:
            cell = get_cell_parameters(lines[:4], alat=None if "alat=" in lines[0] else start["alat"])[0]
        if not has(HAS_LOOP, step):
            continue
        if step.startswith("ATOMIC_POSITIONS"):
            card = get_atomic_positions(lines[: len(symbols) + 1], len(symbols), cell, start["alat"])
            positions = [atom[1] for atom in card]
        if _is_unconverged(step, threshold):
            yield Dropped.UNCONVERGED
            continue
        forces = vectors(
            rows("Forces acting on atoms", r"atom *\d+ +type +\d+ +force *=###", step), RYDBERG / BOHR
        )
        stress = vectors(rows("total +stress", "###", step), -RYDBERG / BOHR**3)
        energy = value(ENERGY, step, RYDBERG)
        yield calculated(symbols, positions, energy, forces, stress, cell=cell, moves=moves, state=state)
