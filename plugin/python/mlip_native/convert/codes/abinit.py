"""ABINIT's main output: the last step of each data set.

ASE leaves acell out of the cell, and cannot read several data sets.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from ase.stress import voigt_6_to_full_3x3_stress
from ase.units import Bohr, Hartree

from ..frames import Dropped, Job, Step, calculated
from .logs import after, before, by_runs, every, has, last, number, rows, sections, value, vectors

RESULTS = "iterations are completed or convergence reached"


def _variable(name: str, dataset: str, header: str) -> list[float]:
    """Its own value in this data set, or else the common one. A list may go on for several lines."""
    found = last(rf"^.? +{name}(?:{dataset})?((?:\s+[-+.\dE]+(?=\s))+)", header)
    return [number(word) for word in found[1].split()] if found else []


@by_runs(r"Version \S+ of ABINIT")
def read(run: str, path: Path, job: Job) -> Iterator[Step]:
    header, *datasets = sections(r"== DATASET +\d+", before("== END DATASET", run))
    header = after("echo values of preprocessed input variables", header)
    for text in datasets:
        dataset = every(r"== DATASET +(\d+)", text)[0]
        results = after(RESULTS, text)
        energy = value(r"(?:>>>>>>>>> Etotal=|^total_energy +:)#", results, Hartree)
        if energy is None and RESULTS in text:  # bands, or a response
            continue
        if has("not enough SCF cycles", after(r"^ *iter +Etot", text)):
            yield Dropped.UNCONVERGED
            continue
        elements = _variable("znucl", dataset, header)
        numbers = [int(elements[int(kind) - 1]) for kind in _variable("typat", dataset, header)]
        relaxed = rows(r"Real space primitive translations \(rprimd\)", "###", text)
        cell = vectors(relaxed or every(r"^ *R\([123]\)=###", text)[-3:], Bohr)
        positions = vectors(rows(r"cartesian coordinates \(angstrom\) at end", r"\d+###", results))
        forces = vectors(rows(r"cartesian forces \(eV/Angstrom\) at end", r"\d+###", results))
        pairs = rows(r"stress tensor \(hartree/bohr\^3\)", r"sigma\(. .\)=# +sigma\(. .\)=#", results)
        six = Hartree / Bohr**3 * np.array(pairs or [], float).T.ravel()
        stress = voigt_6_to_full_3x3_stress(six) if len(six) == 6 else None
        charge = _variable("(?:cell)?charge", dataset, header) or [0]
        yield calculated(numbers, positions, energy, forces, stress, cell=cell, state={"charge": charge[0]})
