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
from ..files import START, files_named, read_text
from ..frames import Dropped, Job, Step, calculated
from .logs import before, by_runs, every, has, last, number, rows, sections, value, vectors

SIGNATURE = r"^ CP2K\| |^ ENERGY\| Total FORCE_EVAL|^ DBCSR\| "
PRESSURES = {"gpa": GPa, "bar": GPa / 1e4, "mpa": GPa / 1e3, "kbar": GPa / 10}
ENERGY = r"ENERGY\| Total FORCE_EVAL.*?#\s*$"
SAME_ENERGY = 1e-10  # Hartree; the trajectory files have ten decimals
BINS_A_HARTREE = 1e9  # in which energies are looked up
CELL_DECIMALS = 3  # of the components in the log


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
                    self.by_energy[round(snapshot.energy * BINS_A_HARTREE)].append(snapshot)

    def take(self, energy: float) -> Snapshot | None:
        """Removes and returns the first step with this energy."""
        key = round(energy * BINS_A_HARTREE)
        for near in key, key - 1, key + 1:
            waiting = self.by_energy[near]
            if waiting and abs(waiting[0].energy - energy) < SAME_ENERGY:
                return waiting.popleft()
        return None


def _companions(path: Path, project: str, pattern: str, job: Job) -> list[Path]:
    """Those of this project, or else all."""
    found = files_named(path.parent, pattern)
    own = [other for other in found if other.name.startswith(f"{project}-")] or found
    job.companions += own
    return own


def _first_cell(header: str) -> Any:
    """The lengths of its vectors are used too, if they have more decimals than the components."""
    lines = every(r"^ CELL\| Vector [abc] \[angstrom\]:###(?: +\|.\| *=#)?", header)[-3:]
    if not lines:
        return None
    cell = np.array([line[:3] for line in lines], float)
    lengths = [line[3] for line in lines]
    if len(cell) == 3 and all(len(length.partition(".")[2]) > CELL_DECIMALS for length in lengths):
        return _with_lengths(cell, np.array(lengths, float))
    return cell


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


class Cells:
    """A run's cells, from its .cell files, or else from its log where that is enough."""

    def __init__(self, header: str, run_type: str, paths: list[Path]) -> None:
        self.first = _first_cell(header)
        self.run_type = run_type
        self.by_step = {
            int(step): np.array(components, float).reshape(3, 3)
            for path in paths
            for step, _time, *components in every(r"^ *(\d+)#" + "###" * 3, read_text(path))
        }

    def at(self, snapshot: Snapshot | None, is_first: bool, results: str) -> Any:
        if snapshot and snapshot.step in self.by_step:
            return self.by_step[snapshot.step]
        if is_first or not has("NP[TE]|MSST|CELL_OPT", self.run_type):
            return self.first
        # Only an isotropic cell follows from its lengths, since those do not show how another has turned.
        lengths = every(r"(?:CELL LNTHS|\| Cell lengths )\[bohr\] *=?###", results)
        if has(r"NP[TE]_I\b", self.run_type) and lengths:
            return _with_lengths(self.first, vectors(lengths[:1], Bohr)[0])
        return None


@by_runs("PROGRAM STARTED AT")
def read_log(run: str, path: Path, job: Job) -> Iterator[Step]:
    header = before(ENERGY, run)
    atoms = rows(r"(?i)Atom +Kind +Element +X.*Mass", r"\d+ +\d+ +\S+ +(\d+)###", header) or []
    numbers = [int(row[0]) for row in atoms]
    if not atoms and has(ENERGY, run):
        raise MLIPError("its log lists no atoms; run CP2K with PRINT_LEVEL MEDIUM")
    periodic = (every(r"POISSON\| Periodicity +(\w+)", header) or ["XYZ"])[0]
    state = {"charge": value(r"DFT\| Charge +(-?\d+)", header)}
    state["multiplicity"] = value(r"DFT\| Multiplicity +(\d+)", header)
    run_type = " ".join(every(r"(?i)\| (?:Run|Ensemble) type +(\w+)", header))
    starts_as_listed = not has("REFTRAJ|BAND|BSSE|VIBRATIONAL|DRIVER|PINT", run_type)
    is_moving = has("MD|OPT", run_type) or run.count("ENERGY| Total") > 1
    project = "".join(every(r"GLOBAL\| Project name +(\S+)", header)[:1])

    def beside(pattern: str) -> list[Path]:
        return _companions(path, project, pattern, job) if is_moving else []

    positions = Trajectory(beside("*pos*.xyz"), len(atoms))
    forces = Trajectory(beside("*frc*.xyz"), len(atoms))
    cells = Cells(header, run_type, beside("*.cell"))

    # A step's SCF loop comes before its energy, and its other results after it.
    for count, (earlier, results) in enumerate(pairwise([*sections(ENERGY, run), ""])):
        energy = value(ENERGY, results)
        if "SCF run NOT converged" in earlier:
            yield Dropped.UNCONVERGED
            continue
        if energy is None:
            if "SCF WAVEFUNCTION OPTIMIZATION" in earlier:
                yield Dropped.INCOMPLETE
            continue
        is_first = count == 0 and starts_as_listed
        snapshot = positions.take(energy)
        stored = forces.take(energy)
        cell = cells.at(snapshot, is_first, results)
        if not snapshot and not is_first:
            yield Dropped.NO_GEOMETRY
        elif cell is None and cells.first is not None:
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
    logs = [log for log in sorted(path.iterdir()) if log.is_file() and has(SIGNATURE, read_text(log, START))]
    if not logs:
        raise MLIPError("it has no log of CP2K, which holds the cell; put that beside the trajectory")
    for log in logs:
        yield from read_log(log, job)
