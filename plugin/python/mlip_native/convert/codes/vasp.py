"""VASP's OUTCAR, vasprun.xml and ML_AB.

ASE keeps unconverged steps. dpdata takes the enthalpy for the energy, and gives joined runs the first one's
elements. Neither reads the charge.
"""

from collections.abc import Iterator
from contextlib import suppress
from io import StringIO
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
from ase.io.vasp import read_vasp
from ase.units import GPa

from ...library import MLIPError
from ..files import files_named, read_text
from ..frames import Dropped, Job, Step, calculated, element_of
from ..libraries import moves_of
from .logs import after, before, by_runs, every, has, last, pieces_ending_with, rows, sections, value, vectors

KBAR = GPa / 10
# From XX YY ZZ XY YZ ZX to a matrix.
STRESS_ORDER = [[0, 3, 5], [3, 1, 4], [5, 4, 2]]


def _stress(six: Any) -> Any:
    """VASP's is in kbar, and positive under compression."""
    return -KBAR * np.array(six, float)[STRESS_ORDER]


def _state(valence: float | None, electrons: float | None, unpaired: float | None) -> dict[str, float | None]:
    """NUPDOWN is negative unless it fixes the spin."""
    return {
        "charge": round(valence - electrons, 4) if valence and electrons else None,
        "multiplicity": unpaired + 1 if unpaired is not None and unpaired >= 0 else None,
    }


def _moves_beside(path: Path, symbols: list[str], job: Job) -> Any:
    """OUTCAR does not say which atoms were fixed."""
    for other in files_named(path.parent, "CONTCAR") + files_named(path.parent, "POSCAR"):
        with suppress(Exception):  # an unfinished job leaves an empty CONTCAR
            atoms = read_vasp(StringIO(read_text(other)))
            if list(atoms.symbols) == symbols:
                job.companions.append(other)
                return moves_of(atoms)
    return True


def _symbols_and_valence(header: str, counts: list[int]) -> tuple[list[str], float | None]:
    """`counts` has the atoms of each type. The valence is that of all atoms together."""
    kinds = every(r"TITEL *= *\S+ +(\S+)", header) or every(r"POTCAR: *\S+ +(\S+)", header)
    if len(kinds) > len(counts) and has("TITEL", header):
        raise MLIPError("it counts the atoms of only its first ten types; convert vasprun.xml instead")
    symbols = [element_of(kinds[k]) for k, count in enumerate(counts) for _ in range(count)]
    valences = every("; *ZVAL *=#", header) or every("#", " ".join(every("^ *ZVAL *=(.*)", header)))
    return symbols, np.dot(counts, np.array(valences, float)) if len(valences) == len(counts) else None


@by_runs(r"^ vasp\.\d\S* *$| vasp\.\d\S* +\d+[A-Za-z]{3}\d+")
def read_outcar(run: str, path: Path, job: Job) -> Iterator[Step]:
    types = every(r"ions per type *=(.*)", run)
    if not types:
        yield from [Dropped.INCOMPLETE] * run.count("free  energy   TOTEN")
        return
    if len(types) > 1:
        raise MLIPError("it has several runs, but not the first line of each; convert them one by one")
    header = before(r"Iteration +\d+\(", run)
    symbols, valence = _symbols_and_valence(header, list(map(int, types[0].split())))
    state = _state(valence, value("NELECT *=#", header), value("NUPDOWN *=#", header))
    most_iterations = (
        value(r"\bNELM *= *(\d+); *NELMIN", header) or value(r"\bNELM *= *(\d+)", header) or np.inf
    )
    moves = _moves_beside(path, symbols, job)

    cell = None
    for piece in pieces_ending_with(r"free  energy   TOTEN.*\n", run):
        iterations = value(r"Iteration *\S+?\( *(\d+)\)", piece)
        n_predictions = piece.count("free  energy ML TOTEN")
        if iterations is not None:  # the last prediction is then of the step that was calculated
            n_predictions -= 1
        yield from [Dropped.PREDICTED] * n_predictions
        cell = rows("direct lattice vectors", "###", piece) or cell
        step = after(r"Iteration *\S+?\( *\d+\)", piece)
        energy = value("free  energy   TOTEN *=#", step)
        table = rows(r"TOTAL-FORCE(?!.*\(ML\))", "######", step)
        if iterations is None and energy is None:
            continue
        if (iterations or 0) >= most_iterations or "EDIFF was not reached" in step:
            yield Dropped.UNCONVERGED
        elif not table or not cell:
            yield Dropped.INCOMPLETE
        else:
            six = last("in kB######", step)
            positions = vectors([row[:3] for row in table])
            stress = _stress(six.groups()) if six else None
            yield calculated(
                symbols,
                positions,
                energy,
                vectors(table),
                stress,
                cell=vectors(cell),
                moves=moves,
                state=state,
            )


def _table(element: ElementTree.Element, path: str) -> Any:
    found = element.find(path)
    return None if found is None else np.array([(row.text or "").split() for row in found], float)


def _parameter(name: str, text: str) -> float | None:
    """Its first value: later ones of that name belong to the response functions."""
    found = every(rf'name="{name}" *> *([-+.\dE]+)', text)
    return float(found[0]) if found else None


def _atom_info(header: str) -> tuple[list[str], float]:
    """The symbols, and the valence of all atoms together."""
    text = header[header.index("<atominfo>") :].partition("</atominfo>")[0]
    about = ElementTree.fromstring(text + "</atominfo>")
    symbols = [
        element_of((row[0].text or "").strip()) for row in about.iterfind("array[@name='atoms']/set/rc")
    ]
    # A row has the count, the element, the mass, the valence and the pseudopotential.
    types = [[cell.text or "" for cell in row] for row in about.iterfind("array[@name='atomtypes']/set/rc")]
    return symbols, sum(int(row[0]) * float(row[3]) for row in types if len(row) > 3)


@by_runs(r"<modeling>")
def read_vasprun(run: str, path: Path, job: Job) -> Iterator[Step]:
    parts = sections("<calculation>", run)
    header = next(parts)
    if "</atominfo>" not in header:
        return
    symbols, valence = _atom_info(header)
    parameters = after("<parameters>", header)
    state = _state(valence, _parameter("NELECT", parameters), _parameter("NUPDOWN", parameters))
    most_iterations = _parameter("NELM", parameters) or np.inf
    pressure = KBAR * (_parameter("PSTRESS", parameters) or 0)
    flags = every(
        r"<v[^>]*> *([TF]) +([TF]) +([TF]) *</v>", before("</varray>", after('name="selective"', header))
    )
    moves = np.array(flags) == "T" if len(flags) == len(symbols) else True

    yield from [Dropped.PREDICTED] * header.count('name="forces"')
    for part in parts:
        inside, end, outside = part.partition("</calculation>")
        try:
            step = ElementTree.fromstring(inside + end)
            cell = _table(step, "structure/crystal/varray[@name='basis']")
            positions = _table(step, "structure/varray[@name='positions']") @ cell
            enthalpy = float(step.findtext("energy/i[@name='e_fr_energy']", ""))
            forces = _table(step, "varray[@name='forces']")
            stress = _table(step, "varray[@name='stress']")
        except (ElementTree.ParseError, ValueError, TypeError):  # cut short, or with stars for a number
            yield Dropped.INCOMPLETE
            continue
        iterations = len(step.findall("scstep"))
        if iterations >= most_iterations:
            yield Dropped.UNCONVERGED
        elif not iterations and has(r'name="ML_LMLFF" *> *T', header):
            yield Dropped.PREDICTED
        else:
            energy = enthalpy - pressure * abs(np.linalg.det(cell))
            stress = None if stress is None else -KBAR * stress
            yield calculated(symbols, positions, energy, forces, stress, cell=cell, moves=moves, state=state)
        yield from [Dropped.PREDICTED] * outside.count('name="forces"')


@by_runs(r"The number of configurations")
def read_ml_ab(run: str, path: Path, job: Job) -> Iterator[Step]:
    for step in list(sections(r"Configuration num\.", run))[1:]:
        types = rows("Atom types and atom numbers", r"([A-Za-z]\S*) +(\d+)", step) or []
        symbols = [element_of(kind) for kind, count in types for _ in range(int(count))]
        cell = vectors(rows("Primitive lattice vectors", "###", step) or [])
        positions = vectors(rows("(?:Atomic|Wycoff) positions", "###", step) or [])
        forces = vectors(rows(r"Forces \(eV", "###", step) or [])
        energy = value(r"Total energy \(eV\)\s+-+\s+#", step)
        six = [
            word
            for heading in ("XX YY ZZ", "XY YZ ZX")
            for row in rows(heading, "###", step) or []
            for word in row
        ]
        if "Stress" in step and len(six) != 6:
            yield Dropped.INCOMPLETE
        else:
            yield calculated(symbols, positions, energy, forces, _stress(six) if six else None, cell=cell)
