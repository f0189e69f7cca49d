"""Qbox's output.

ASE keeps unconverged steps, fails on deuterium and on the stresses of a ground state, and takes a stress that
includes the ions' motion and the external one.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from ase.units import Bohr, GPa, Hartree

from ..frames import Dropped, Job, Step, calculated
from .logs import after, before, by_runs, every, has, pieces_ending_with, value, vectors

ITERATION_ENERGY = r"<etotal_int[^>]*>#"
SETTLED = 1e-6  # Hartree an atom, by which the energy may still change where scf_tol is not set
ROUNDING = 1e-8  # Hartree, the last digit that is printed
SPECIES = [
    r'(?s)<species name="([^"]+)".*?<atomic_number> *(\d+)',
    r"(?s)name_ = (\S+).*?atomic_number_ = (\d+)",  # in Qb@ll
]


def _has_converged(loop: str, tolerance: float | None, n_atoms: int) -> bool:
    """Qbox prints no verdict. With scf_tol it ends a loop when the last three energies lie that close.

    Without scf_tol it makes a fixed number of iterations, and then the last change of the energy counts.
    """
    window = 3
    energies = [float(word) for word in every(ITERATION_ENERGY, loop)]
    if tolerance and len(energies) >= window:
        return bool(np.ptp(energies[-window:]) < tolerance + ROUNDING)
    if len(energies) == 1:
        energies += [float(word) for word in every("<etotal>#", loop)[-1:]]
    return bool(np.ptp(energies[-2:]) < SETTLED * n_atoms)


def _setting(name: str, commands: str, earlier: float | None) -> float | None:
    found = value(rf"<cmd> *set +{name} +([-+.\deE]+)", commands)
    return earlier if found is None else found


def _stress(iteration: str) -> Any:
    """That of the Kohn-Sham energy, which Qbox has positive under compression."""
    heading = '<stress_tensor unit="GPa">'
    if not has(heading, iteration):
        return None
    six = dict(every(r"<sigma_eks_(\w\w)>#", after(heading, iteration)))
    return -GPa * np.array([[float(six["".join(sorted(a + b))]) for b in "xyz"] for a in "xyz"])


@by_runs("<release>")
def read(run: str, path: Path, job: Job) -> Iterator[Step]:
    """A step's electrons are found before its atoms are printed, so in MD within the <iteration> before.

    Car-Parrinello steps have no loop, and are as good as the state that they start from.
    """
    numbers = {name: int(number) for pattern in SPECIES for name, number in every(pattern, run)}
    tolerance = None
    charge = None
    has_converged = True
    since_atoms = ""  # what has been printed since the last step's
    *iterations, rest = pieces_ending_with("</iteration>", run)
    for iteration in iterations:
        since_atoms += before("</atomset>", iteration)
        tolerance = _setting("scf_tol", since_atoms, tolerance)
        charge = _setting("net_charge", since_atoms, charge)
        species = every(r'<atom .*species="([^"]+)"', iteration)
        if has(ITERATION_ENERGY, since_atoms):
            has_converged = _has_converged(since_atoms, tolerance, len(species))
        elif has("<cmd> *(?:load|randomize_wf)", since_atoms):
            has_converged = not has("<cmd> *randomize_wf", after("<cmd> *load", since_atoms))
        since_atoms = after("</atomset>", iteration)
        if not has_converged:
            yield Dropped.UNCONVERGED
            continue
        yield calculated(
            [numbers[name] for name in species],
            vectors(every("<position>###", iteration), Bohr),
            value("<etotal>#", before("</atomset>", iteration), Hartree),
            vectors(every("<force>###", iteration), Hartree / Bohr),
            _stress(iteration),
            cell=vectors(every(r'\b[abc]="###', before("</atomset>", after("<atomset>", iteration))), Bohr),
            state={"charge": charge},
        )
    if has("<iteration", rest):
        yield Dropped.INCOMPLETE
