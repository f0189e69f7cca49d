"""Learned charges: their errors on dipeptides, and their cost in MD."""

import ase.io
import numpy as np
from common import FOLDER, fitted, row, table
from mlip_native import Potential
from support import POTENTIALS, errors, lammps, loop_time


def dipeptides(data):
    """Their files hold the transposes of the Born charges."""
    train, valid, test = (data / f"dipeptides/{part}.xyz" for part in ("train", "val", "test"))
    runs = []
    for seed in 1, 2, 3:
        potential, _ = fitted(f"dipeptides_{seed}", train, "--valid", valid, "--coulomb", "--seed", seed)
        found = errors(potential, test, "--bec-transposed")
        runs.append([found[f"{name}_mae"] for name in ("energy", "force", "dipole", "bec", "charge")])
    table("meV/atom", "meV/Å", "Dipoles", "Born charges", "Partial charges")
    row(*(f"{error:.3g}" for error in np.mean(runs, axis=0) * [1e3, 1e3, 1, 1, 1]))


def water_step(potential, keywords="", commands=""):
    script = f"""plugin load mlipplugin.so
units metal
read_data water.data
pair_style mlip {keywords}
pair_coeff * * {potential} H O
timestep 0.0005
velocity all create 300 1
fix md all nve
{commands}
run 20
"""
    return loop_time(lammps(script, FOLDER).stdout)


def charge_speed(data):
    """The ready potential for water gains charges as in fine-tuning. Their values do not change the cost."""
    water = ase.io.read(data / "water/test.xyz").repeat(2)
    water.wrap()
    ase.io.write(FOLDER / "water.data", water, "lammps-data", specorder=["H", "O"], masses=True)
    plain, charged = POTENTIALS / "water.mlip", FOLDER / "water_charges.mlip"
    settings = {
        "partial_charges": True,
        "coulomb": "ewald",
        "short_range": 1.8,
        "formal_charges": [0.3, -0.6],
    }
    Potential.load(plain).derive(**settings).save(charged)
    cases = {
        "Without charges": [plain],
        "With charges": [charged],
        "In a field": [charged, "field 0 0 0.1"],
        "With Born charges": [charged, "", "fix born all pair 1 mlip born 1"],
    }
    turns = [[water_step(*case) for case in cases.values()] for _ in range(3)]
    table(*cases)
    row(*(f"{time:.1f}" for time in np.min(turns, axis=0)))


SECTIONS = [dipeptides, charge_speed]
