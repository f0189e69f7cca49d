"""CP2K's log, with the trajectory files beside it.

dpdata reads its MD only in the layout of version 7, keeps unconverged steps there, and takes kinds for
elements.
"""

from collections import defaultdict, deque
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from ase.units import Bohr, GPa, Hartree

from ...library import MLIPError
from ..files import files_named, read_text
from ..frames import Dropped, Job, Step, calculated
from .logs import before, by_runs, every, has, last, number, rows, sections, value, vectors

SIGNATURE = r"^ CP2K\| |^ ENERGY\| Total FORCE_EVAL|^ DBCSR\| "
PRESSURES = {"gpa": GPa, "bar": GPa / 1e4, "mpa": GPa / 1e3, "kbar": GPa / 10}
ENERGY = r"ENERGY\| Total FORCE_EVAL.*?#\s*$"


class Snapshot(NamedTuple):
    step: int
    energy: float
    vectors: Any


class Trajectory:
    """The XYZ files of a run. A step is found by its energy, since runs restart and files skip steps."""

    def __init__(self, paths: list[Path], count: int) -> None:
        self.by_energy: defaultdict[int, deque[Snapshot]] = defaultdict(deque)
        for path in paths:
            for block in sections(r"^ *i *=", read_text(path)):
                title = last(r"\A *i *= *(\d+),.*\bE *=#", block)
                table = every(r"^ *[A-Za-z]\S*### *\n", block)
                if title and len(table) == count:
                    snapshot = Snapshot(int(title[1]), number(title[2]), vectors(table))
                    self.by_energy[round(snapshot.energy * 1e9)].append(snapshot)

    def take(self, energy: float) -> Snapshot | None:
        """The files have ten decimals."""
        key = round(energy * 1e9)
        for near in key, key - 1, key + 1:
            waiting = self.by_energy[near]
            if waiting and abs(waiting[0].energy - energy) < 1e-10:
                return waiting.popleft()
        return None


def _companions(path: Path, project: str, kind: str, job: Job) -> list[Path]:
    """Those of this project, or else all."""
    found = files_named(path.parent, kind)
    own = [other for other in found if other.name.startswith(f"{project}-")] or found
    job.companions += own
    return own


def _first_cell(header: str) -> Any:
    """Its components have three decimals, and its lengths may have more."""
    table = np.array(every(r"^ CELL\| Vector [abc] \[angstrom\]:###(?: +\|.\| *=#)?", header)[-3:]).reshape(
        -1, 4
    )
    cell = table[:, :3].astype(float)
    if len(cell) == 3 and all(len(length.partition(".")[2]) > 3 for length in table[:, 3]):
        return _with_lengths(cell, table[:, 3].astype(float))
    return cell if len(cell) else None


def _with_lengths(cell: Any, lengths: Any) -> Any:
    return cell * (lengths / np.linalg.norm(cell, axis=1))[:, None]


def _forces(text: str) -> Any:
    old = rows(r"ATOMIC FORCES in \[a\.u\.\]", r"\d+ +\d+ +\S+###", text)
    new = rows(r"FORCES\| Atomic forces \[hartree/bohr\]", r"FORCES\| +\d+###", text)
    return vectors(new if old is None else old, Hartree / Bohr)


def _stress(text: str) -> Any:
    """CP2K's is positive under compression."""
    heading = r"(?i)stress tensor \[(\w+)\]"
    unit = last(heading, text)
    if not unit:
        return None
    if unit[1].lower() not in PRESSURES:
        raise MLIPError(f"its stress is in {unit[1]}; have CP2K print it in GPa or bar")
    heading = r"(?i)^ *(?:STRESS\| +\w+ +)?(?:numerical )?stress tensor \["
    return vectors(rows(heading, r"(?:STRESS\| +)?[xyzXYZ]###", text), -PRESSURES[unit[1].lower()])


def _moves(forces: Any) -> Any:
    """CP2K zeroes the forces on fixed atoms, and does not list those."""
    return True if forces is None or not forces.any() else forces.any(axis=1, keepdims=True)


@by_runs("PROGRAM STARTED AT")
def read_log(run: str, path: Path, job: Job) -> Iterator[Step]:
    header = before(ENERGY, run)
    atoms = rows(r"(?i)Atom +Kind +Element +X.*Mass", r"\d+ +\d+ +\S+ +(\d+)###", header) or []
    numbers = [int(row[0]) for row in atoms]
    if not atoms and has(ENERGY, run):
        raise MLIPError("its log lists no atoms; run CP2K with PRINT_LEVEL MEDIUM")
    first_cell = _first_cell(header)
    periodic = (every(r"POISSON\| Periodicity +(\w+)", header) or ["XYZ"])[0]
    state = {"charge": value(r"DFT\| Charge +(-?\d+)", header)}
    state["multiplicity"] = value(r"DFT\| Multiplicity +(\d+)", header)
    kind = " ".join(every(r"(?i)\| (?:Run|Ensemble) type +(\w+)", header))
    starts_as_listed = not has("REFTRAJ|BAND|BSSE|VIBRATIONAL|DRIVER|PINT", kind)

    moving = has("MD|OPT", kind) or run.count("ENERGY| Total") > 1
    project = "".join(every(r"GLOBAL\| Project name +(\S+)", header)[:1])
    positions, forces = (
        Trajectory(_companions(path, project, pattern, job) if moving else [], len(atoms))
        for pattern in ("*pos*.xyz", "*frc*.xyz")
    )
    cells = {
        int(row[0]): np.array(row[2:], float).reshape(3, 3)
        for other in (_companions(path, project, "*.cell", job) if moving else [])
        for row in every(r"^ *(\d+)" + "#" * 10, read_text(other))
    }

    def cell_at(snapshot: Snapshot | None, is_first: bool, results: str) -> Any:
        lengths = every(r"(?:CELL LNTHS|\| Cell lengths )\[bohr\] *=?###", results)
        if snapshot and snapshot.step in cells:
            return cells[snapshot.step]
        if is_first or not has("NP[TE]|MSST|CELL_OPT", kind):
            return first_cell
        if has(r"NP[TE]_I\b", kind) and lengths:  # lengths and angles do not show how other cells have turned
            return _with_lengths(first_cell, vectors(lengths[:1], Bohr)[0])
        return None

    for count, (earlier, results) in enumerate(pairwise([*sections(ENERGY, run), ""])):
        energy = value(ENERGY, results)
        if "SCF run NOT converged" in earlier:
            yield Dropped.UNCONVERGED
            continue
        if energy is None:
            yield from [Dropped.INCOMPLETE] * ("SCF WAVEFUNCTION OPTIMIZATION" in earlier)
            continue
        is_first = count == 0 and starts_as_listed
        snapshot, stored = positions.take(energy), forces.take(energy)
        cell = cell_at(snapshot, is_first, results)
        if not snapshot and not is_first:
            yield Dropped.NO_GEOMETRY
        elif cell is None and first_cell is not None:
            yield Dropped.NO_CELL
        else:
            force = Hartree / Bohr * stored.vectors if stored else _forces(results)
            yield calculated(
                numbers,
                snapshot.vectors if snapshot else vectors(atoms),
                Hartree * energy,
                force,
                _stress(results),
                cell=cell,
                pbc=[axis in periodic for axis in "XYZ"],
                moves=_moves(force),
                state=state,
            )


def read(path: Path, job: Job) -> Iterator[Step]:
    """A log, or all the logs in a folder."""
    if not path.is_dir():
        yield from read_log(path, job)
        return
    logs = [
        log for log in sorted(path.iterdir()) if log.is_file() and has(SIGNATURE, read_text(log, 1 << 16))
    ]
    if not logs:
        raise MLIPError("it has no log of CP2K, which holds the cell; put that beside the trajectory")
    for log in logs:
        yield from read_log(log, job)
