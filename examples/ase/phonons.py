"""Prints the phonon frequencies of silicon at Γ, X and L.

python phonons.py Si.mlip
"""

import sys
import tempfile

import numpy as np
from ase import units
from ase.build import bulk
from ase.filters import FrechetCellFilter
from ase.optimize import BFGS
from ase.phonons import Phonons
from mlip_native import MLIPCalculator

THZ = 1e12 * units._hplanck / units._e  # the energy of a phonon of 1 THz, in eV

# Finite differences need float64.
calculator = MLIPCalculator(sys.argv[1], dtype="float64")
atoms = bulk("Si", a=5.47)
atoms.calc = calculator
BFGS(FrechetCellFilter(atoms), logfile=None).run(fmax=1e-5)

with tempfile.TemporaryDirectory() as folder:
    phonons = Phonons(atoms, calculator, supercell=(6, 6, 6), delta=0.01, name=folder)
    phonons.run()
    phonons.read()
points = {"Γ": (0, 0, 0), "X": (0.5, 0, 0.5), "L": (0.5, 0.5, 0.5)}
bands = phonons.band_structure(np.array(list(points.values())), verbose=False)
for name, energies in zip(points, bands, strict=True):
    print(name, *(f"{energy / THZ:6.2f}" for energy in energies), "THz")
