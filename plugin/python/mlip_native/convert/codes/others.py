"""The codes whose numbers ASE or dpdata reads rightly. What they miss is added here."""

import re
from collections.abc import Callable, Iterator
from io import StringIO
from pathlib import Path

import ase.io
from ase import Atoms
from ase.io.aims import get_aims_out_chunks, get_header_chunk

from ...library import MLIPError
from ..files import files_named, plain, read_text
from ..frames import Dropped, Job, Reader, Step
from ..libraries import from_dpdata, with_results
from .logs import NEVER, before, by_runs, every, has, sections, value


def _with_state(frame: Atoms, charge: float | None, multiplicity: float | None = None) -> Step:
    state = {"charge": charge, "multiplicity": multiplicity}
    frame.info |= {name: number for name, number in state.items() if number is not None}
    frame.info.setdefault("energy_unit", "eV")
    has_all_forces = not frame.has("forces") or frame.arrays["forces"].shape == (len(frame), 3)
    return frame if "energy" in frame.info and has_all_forces else Dropped.INCOMPLETE


@by_runs("Invoking FHI-aims")
def read_aims(run: str, path: Path, job: Job) -> Iterator[Step]:
    if not has("Begin self-consistency iteration|Convergence: +q app", run):
        return
    charge = value(r"Charge =#", run) or 0
    unpaired = value(r"(?i)^ *fixed_spin_moment +(\d+)", run)
    multiplicity = None if unpaired is None else unpaired + 1
    # ASE would pair the last step of MD with the first positions.
    file = StringIO(run.replace("Final atomic structure (and", "Atomic structure (and"))
    for count, chunk in enumerate(get_aims_out_chunks(file, get_header_chunk(file))):
        step = "\n".join(chunk.lines)
        has_begun = has(
            "(?i)Begin self-consistency|self-consistency cycle (conv|not)|Total atomic forces", step
        )
        if count and not has_begun:
            continue
        if has("(?i)self-consistency cycle (has |did )?not converge", step):
            yield Dropped.UNCONVERGED
            continue
        has_geometry = not count or has("Updated atomic structure|in the preceding time step", step)
        has_ended = has("Self-consistency cycle converged|Have a nice day", step)
        try:
            frame = with_results(chunk.atoms)
        except Exception:  # ASE raises anything at a table that is cut short
            frame = None
        if frame is not None and has_geometry and has_ended:
            yield _with_state(frame, charge, multiplicity)
        else:
            yield Dropped.INCOMPLETE


@by_runs("___ ___ ___ _ _ _")
def read_gpaw(run: str, path: Path, job: Job) -> Iterator[Step]:
    """ASE's energy is that extrapolated to no smearing, which the forces do not differentiate."""
    charge = None
    for step in sections("^Positions:$", run):
        if step.startswith("Positions:"):
            free = value("Free [eE]nergy:#", step)
            extrapolated = value("(?:Extrapolated|Zero Kelvin):#", step)
            if has("Did not converge", step):
                yield Dropped.UNCONVERGED
            elif free is None or extrapolated is None:
                yield Dropped.INCOMPLETE
            else:
                yield _gpaw_step(step, free - extrapolated, charge)
        if has("(?i)Total charge:#", step):
            charge = value("(?i)Total charge:#", step)


def _gpaw_step(step: str, entropy_term: float, charge: float | None) -> Step:
    try:
        frame = with_results(next(ase.io.iread(StringIO(step), format="gpaw-out")))
    except Exception:  # as for FHI-aims
        return Dropped.INCOMPLETE
    frame.info["free_energy"] = frame.info["energy"] + entropy_term
    return _with_state(frame, charge)


def read_abacus(path: Path, job: Job) -> Iterator[Step]:
    """A job's folder, or the log in its OUT folder. dpdata leaves unconverged steps out."""
    folder = path if path.is_dir() else path.resolve().parent.parent
    if not files_named(folder, "INPUT"):
        raise MLIPError("ABACUS's INPUT and STRU are not beside its OUT folder; put them back")
    job.companions.append(folder)
    folder = plain(folder, job.scratch)
    settings = dict(re.findall(r"(?m)^[ \t]*(\w+)[ \t]+(\S+)", read_text(folder / "INPUT")))
    kind = settings.get("calculation", "scf")
    log = read_text(folder / f"OUT.{settings.get('suffix', 'ABACUS')}/running_{kind}.log")
    failure = "(?i)(?:convergence has not been achieved|SCF IS NOT CONVERGED)"
    yield from [Dropped.UNCONVERGED] * len(every(failure, log))
    # Later versions print an energy all the same.
    failed = set(map(float, every(failure + r".*\n(?:.*\n){0,2}.*(?:final etot is|TOTAL ENERGY\#)#", log)))

    valence = sum(map(float, every(r"(?i)total electron number of element \S+ *= *([\d.]+)", log)))
    electrons = (float(settings.get("nelec", 0)) or valence) + float(settings.get("nelec_delta", 0))
    unpaired = abs(float(settings.get("nupdown", 0)))
    charge = valence - electrons if valence else None
    multiplicity = unpaired + 1 if unpaired else None
    for frame in from_dpdata(folder, job, f"abacus/{kind.removeprefix('cell-')}"):
        if frame.info.get("energy") not in failed:
            yield _with_state(frame, charge, multiplicity)


def read_openmx(path: Path, job: Job) -> Iterator[Step]:
    """NAME.md, with NAME.dat beside it."""
    stem = path.with_suffix("") if path.suffix in (".md", ".dat") else path
    titles = every("^ *time=.*", read_text(Path(f"{stem}.md")))
    charge = value(r"(?i)^scf\.system\.charge +([-+.\d]+)", read_text(Path(f"{stem}.dat"))) or 0
    for title, frame in zip(titles, from_dpdata(stem, job, "openmx/md"), strict=True):
        yield Dropped.UNCONVERGED if "scf_conv=0" in title else _with_state(frame, charge)


def checked(
    read: Callable[[Path, Job], Iterator[Atoms]], failure: str, charge: str, multiplicity: str = NEVER
) -> Reader:
    """Adds what a package's reader misses, given the patterns of a failure, the charge and the multiplicity.

    The package does not say where a step lies in the log, so only the steps before any failure are kept.
    """

    def read_until_failure(log: str, job: Job) -> list[Atoms]:
        start = job.scratch / "start.out"
        start.write_text(before(failure, log), "utf-8")
        try:
            return [frame for frame in read(start, job) if frame.has("forces")]
        except Exception:  # it has no whole step
            return []

    def read_checked(path: Path, job: Job) -> Iterator[Step]:
        log = read_text(path)
        for pattern in charge, multiplicity:
            if len(set(map(float, every(pattern, log)))) > 1:
                raise MLIPError("its charge or multiplicity changes; give each calculation a file of its own")
        total_charge = value(charge, log)
        spin = value(multiplicity, log)
        failures = len(every(failure, log))
        frames = read_until_failure(log, job) if failures else read(path, job)
        for frame in frames:
            yield _with_state(frame, total_charge, spin)
        yield from [Dropped.UNCONVERGED] * failures

    return read_checked
