"""Distils a slow universal potential, the teacher, into a fast one for silicon carbide, the student.

    mlip-import 7net-0 -o sevennet.mlip
    python distil.py sevennet.mlip [STEPS]

The teacher runs a little MD, and a committee is fitted to those frames. The committee then explores further,
the teacher labels the frames that the committee is least sure of, and the student is fitted to all the
labelled frames. STEPS scales the length of the MD and of the fits, and is 1000 by default.
"""

import json
import subprocess
import sys
import time

import ase.io
import numpy as np
from ase import Atoms, units
from ase.build import bulk
from ase.md.langevin import Langevin
from mlip_native import MLIPCalculator

TEACHER = sys.argv[1]
STEPS = int(sys.argv[2]) if len(sys.argv) > 2 else 1000
CRYSTAL = bulk("SiC", "zincblende", 4.38, cubic=True).repeat(2)
THERMAL_EXPANSION = 5e-6  # per kelvin
RANDOM_STRAIN = 0.01


def mlip(*words: object) -> str:
    """Runs one of mlip's commands, and returns what it printed."""
    command = [f"mlip-{words[0]}", *map(str, words[1:])]
    print("$", *command, flush=True)
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def run_md(potential: str, temperatures: list[int], steps: int, every: int, output: str) -> None:
    """Runs MD in a strained cell at each temperature, and writes a frame without labels every so often."""
    frames = []
    for kelvin in temperatures:
        random = np.random.default_rng(kelvin)
        deformation = np.eye(3) * (1 + THERMAL_EXPANSION * kelvin) + random.normal(0, RANDOM_STRAIN, (3, 3))
        atoms = CRYSTAL.copy()
        atoms.set_cell(atoms.cell @ deformation, scale_atoms=True)
        atoms.calc = MLIPCalculator(potential)
        md = Langevin(atoms, 2 * units.fs, temperature_K=kelvin, friction=0.2, rng=random, fixcm=False)
        for _ in range(steps // every):
            md.run(every)
            frames.append(Atoms(atoms.numbers, atoms.positions, cell=atoms.cell, pbc=True))
    ase.io.write(output, frames)


def microseconds(potential: str) -> float:
    """Returns the best time per atom that the potential takes for the forces, on one thread."""
    atoms = CRYSTAL.repeat(2)
    atoms.calc = MLIPCalculator(potential, threads=1)
    times = []
    for seed in range(6):
        atoms.rattle(0.01, seed)
        started = time.perf_counter()
        atoms.get_forces()
        times.append(time.perf_counter() - started)
    return 1e6 * min(times) / len(atoms)


def errors(potential: str) -> str:
    found = json.loads(mlip("eval", potential, "test.xyz", "--json"))
    return f"{1e3 * found['energy_mae']:.2f} meV/atom, {1e3 * found['force_mae']:.1f} meV/Å"


# The teacher makes and labels the first frames and the test frames, and a committee learns from the former.
epochs = ["--epochs", max(STEPS // 25, 10)]
run_md(TEACHER, [500, 1000, 1500, 2000], steps=STEPS // 4, every=25, output="start.xyz")
run_md(TEACHER, [800, 1800, 2800], steps=STEPS // 4, every=25, output="held_out.xyz")
mlip("eval", TEACHER, "start.xyz", "-o", "first.xyz")
mlip("eval", TEACHER, "held_out.xyz", "-o", "test.xyz")
mlip("train", "first.xyz", "--preset", "fast", "--committee", 3, *epochs, "--out", "committee")
mlip("deploy", "committee", "-o", "committee.mlip")

# The committee explores, and the teacher labels what it is unsure of.
run_md("committee.mlip", list(range(600, 3200, 250)), steps=STEPS // 2, every=10, output="explored.xyz")
mlip("eval", "committee.mlip", "explored.xyz", "--select", STEPS // 12, "-o", "unsure.xyz")
mlip("eval", TEACHER, "unsure.xyz", "-o", "second.xyz")

# The student learns from both sets. At the preset's full size, it would cost over twice as much to run.
narrow = "--preset balanced --channels 16 --layers 2".split()
mlip("train", "first.xyz", "second.xyz", *narrow, *epochs, "--out", "student")
mlip("deploy", "student", "-o", "student.mlip")

before = errors("committee.mlip")
after = errors("student.mlip")
slow = microseconds(TEACHER)
fast = microseconds("student.mlip")
print(f"\nAgainst the teacher, the first committee has errors of {before}, and the student of {after}.")
print(
    f"The student takes {fast:.1f} µs per atom and the teacher {slow:.0f}: {slow / fast:.1f} times as long."
)
