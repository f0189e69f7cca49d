"""Distils a slow universal potential into a fast one for silicon carbide: distil.py TEACHER.mlip [STEPS]

    mlip-import 7net-0 -o sevennet.mlip && python distil.py sevennet.mlip

The teacher runs a little MD, and a committee is fitted to it. The committee then explores further, the
teacher labels the frames that it is least sure of, and the student is fitted to all of them.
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

TEACHER, STEPS = sys.argv[1], int(sys.argv[2]) if len(sys.argv) > 2 else 1000
CRYSTAL = bulk("SiC", "zincblende", 4.38, cubic=True).repeat(2)


def mlip(*words: object) -> str:
    command = [f"mlip-{words[0]}", *map(str, words[1:])]
    print("$", *command, flush=True)
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def run_md(potential: str, temperatures: list[int], steps: int, every: int, output: str) -> None:
    frames = []
    for kelvin in temperatures:
        random, atoms = np.random.default_rng(kelvin), CRYSTAL.copy()
        atoms.set_cell(atoms.cell @ (np.eye(3) * (1 + 5e-6 * kelvin) + random.normal(0, 0.01, (3, 3))), True)
        atoms.calc = MLIPCalculator(potential)
        md = Langevin(atoms, 2 * units.fs, temperature_K=kelvin, friction=0.2, rng=random, fixcm=False)
        for _ in range(steps // every):
            md.run(every)
            frames.append(Atoms(atoms.numbers, atoms.positions, cell=atoms.cell, pbc=True))
    ase.io.write(output, frames)


def microseconds(potential: str) -> float:
    atoms, times = CRYSTAL.repeat(2), []
    atoms.calc = MLIPCalculator(potential, threads=1)
    for seed in range(6):
        atoms.rattle(0.01, seed)
        started = time.perf_counter()
        atoms.get_forces()
        times.append(time.perf_counter() - started)
    return 1e6 * min(times) / len(atoms)


def errors(potential: str) -> str:
    found = json.loads(mlip("eval", potential, "test.xyz", "--json"))
    return f"{1e3 * found['energy_mae']:.2f} meV/atom, {1e3 * found['force_mae']:.1f} meV/Å"


epochs = ["--epochs", max(STEPS // 25, 10)]
run_md(TEACHER, [500, 1000, 1500, 2000], STEPS // 4, 25, "start.xyz")
run_md(TEACHER, [800, 1800, 2800], STEPS // 4, 25, "held_out.xyz")
mlip("eval", TEACHER, "start.xyz", "-o", "first.xyz")
mlip("eval", TEACHER, "held_out.xyz", "-o", "test.xyz")
mlip("train", "first.xyz", "--preset", "fast", "--committee", 3, *epochs, "--out", "committee")
mlip("deploy", "committee", "-o", "committee.mlip")

run_md("committee.mlip", list(range(600, 3200, 250)), STEPS // 2, 10, "explored.xyz")
mlip("eval", "committee.mlip", "explored.xyz", "--select", STEPS // 12, "-o", "unsure.xyz")
mlip("eval", TEACHER, "unsure.xyz", "-o", "second.xyz")
narrow = "--preset balanced --channels 16 --layers 2".split()  # at full size it costs over twice as much
mlip("train", "first.xyz", "second.xyz", *narrow, *epochs, "--out", "student")
mlip("deploy", "student", "-o", "student.mlip")

before, after = errors("committee.mlip"), errors("student.mlip")
slow, fast = microseconds(TEACHER), microseconds("student.mlip")
print(f"\nAgainst the teacher, the first committee has {before}, and the student {after}.")
print(f"The student takes {fast:.1f} µs an atom and the teacher {slow:.0f}: {slow / fast:.1f} times as long.")
