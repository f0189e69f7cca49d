"""mlip-learn on three materials. Its students are judged on the teacher's own MD, which LAMMPS runs."""

import json
import resource
import shutil
import time
from dataclasses import dataclass

import ase.io
import numpy as np
from ase import Atoms
from ase.build import bulk
from ase.spacegroup import crystal
from common import FOLDER, row, table
from mlip_native import MLIPCalculator
from mlip_native.learn.structures import nearest_distances
from support import errors, lammps, mlip, thermo

NEQUIX = FOLDER / "nequix-oam-1.mlip"
LOWEST = 300  # K
TEACHER_STEPS = 4000
N_FRAMES = 200
START_SEED = 2
COUNTS = 32, 52  # the totals of rounds 2 and 3, with the labels of a calculator
CALCULATOR = """from mlip_native import MLIPCalculator

calculator = MLIPCalculator({path!r}, threads=1)
"""


@dataclass(frozen=True)
class Material:
    name: str
    atoms: Atoms
    highest: int  # K
    step: float  # ps
    is_alloy: bool = False

    def arranged(self, seed):
        """An alloy's atoms are dealt out anew, so that no fit has seen the arrangement of the test."""
        atoms = self.atoms.copy()
        if self.is_alloy:
            atoms.numbers = np.random.default_rng(seed).permutation(atoms.numbers)
        return atoms

    @property
    def folder(self):
        path = FOLDER / "learning" / self.name
        path.mkdir(parents=True, exist_ok=True)
        return path


def argyrodite():
    sites = [(0.022, 0.25, 0.25), (0.5, 0.5, 0.5), (0.618, 0.618, 0.618), (0.25, 0.25, 0.25), (0, 0, 0)]
    return crystal(["Li", "P", "S", "S", "Cl"], sites, spacegroup=216, cellpar=[10.1] * 3 + [90] * 3)


def alloy():
    atoms = bulk("Cu", a=4.0, cubic=True).repeat((2, 2, 3))
    atoms.symbols = np.resize("Cu Pd Ag Pt Au".split(), len(atoms))
    return atoms


MATERIALS = [
    Material("SiC", bulk("SiC", "zincblende", 4.38, cubic=True).repeat(2), 4000, 0.002),
    Material("Li6PS5Cl", argyrodite(), 1500, 0.002),
    Material("CuPdAgPtAu", alloy(), 2000, 0.005, is_alloy=True),
]


def heat(material, potential, steps, seed, name, n_frames=N_FRAMES):
    """NPT from the lowest temperature to the highest. Returns its frames, and LAMMPS's table."""
    elements = sorted(material.atoms.symbols.species())
    start = material.arranged(seed)
    start.write(material.folder / "start.data", "lammps-data", specorder=elements, masses=True)
    script = f"""
units metal
read_data start.data
plugin load mlipplugin.so
pair_style mlip
pair_coeff * * {potential} {" ".join(elements)}
timestep {material.step}
velocity all create {2 * LOWEST} {seed} mom yes
fix md all npt temp {LOWEST} {material.highest} {50 * material.step} iso 0 0 {250 * material.step}
thermo_style custom step time temp pe vol
thermo {steps // n_frames}
dump frames all custom {steps // n_frames} {name}.dump id type x y z
run {steps}
"""
    output = lammps(script, material.folder, timeout=None).stdout
    (material.folder / f"{name}.log").write_text(output)
    frames = ase.io.read(material.folder / f"{name}.dump", "1:", specorder=elements)
    return [Atoms(each.numbers, each.positions, cell=each.cell, pbc=True) for each in frames], thermo(output)


def labelled(frames, teacher, path):
    ase.io.write(path.with_suffix(".bare.xyz"), frames)
    mlip("eval", teacher, path.with_suffix(".bare.xyz"), "-o", path)
    return path


def teachers_md(material, teacher, name, seed):
    path = material.folder / f"{name}.xyz"
    if not path.exists():
        labelled(heat(material, teacher, TEACHER_STEPS, seed, name)[0], teacher, path)
    return path


def relative_rmse(potential, path):
    forces = [atoms.get_forces() for atoms in ase.io.read(path, ":")]
    return errors(potential, path)["force_rmse"] / np.sqrt(np.mean(np.square(forces)))


def learn(material, teacher, out, *options):
    """The rounds of a new job, and the CPU seconds that it took."""
    shutil.rmtree(material.folder / out, ignore_errors=True)
    material.arranged(START_SEED).write(material.folder / "start.xyz")
    words = ["start.xyz", "--teacher", teacher, "--temperature", f"{LOWEST}:{material.highest}", "--out", out]
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    done = mlip("learn", *words, *options, folder=material.folder, timeout=None, check=False)
    assert not done.returncode or "--max-labels" in done.stderr, done.stderr
    seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    return json.loads((material.folder / out / "rounds.json").read_text())["rounds"], seconds


def microseconds(potentials, atoms):
    """For each atom, through ASE on one thread. The potentials take turns."""
    calculators = [MLIPCalculator(path, threads=1) for path in potentials]
    best = np.full(len(potentials), np.inf)
    for seed in range(8):
        atoms.rattle(0.002, seed)
        for k, calculator in enumerate(calculators):
            started = time.process_time()
            calculator.get_forces(atoms)
            best[k] = min(best[k], time.process_time() - started)
    return 1e6 * best / len(atoms)


def student_row(material, teacher):
    test = teachers_md(material, teacher, "test", seed=1)
    rounds, seconds = learn(material, teacher, "student")
    student = material.folder / "student/best.mlip"
    slow, fast = microseconds([teacher, student], ase.io.read(test, N_FRAMES // 2).repeat(2))
    row(
        material.name,
        f"{len(rounds)}, {rounds[-1]['stage']}",
        sum(each.get("labelled", 0) for each in rounds),
        round(seconds),
        f"{relative_rmse(student, test):.1%}",
        f"{1e3 * errors(student, test)['energy_rmse']:.1f}",
        f"{slow:.0f}",
        f"{fast:.1f}",
        f"{slow / fast:.1f}",
    )


def nanosecond_row(material, teacher):
    student = material.folder / "student/best.mlip"
    frames, found = heat(material, student, round(1000 / material.step), 3, "long")
    path = labelled(frames, teacher, material.folder / "long.xyz")
    hottest = slice(-N_FRAMES // 20, None)
    row(
        material.name,
        f"{found['Time'][-1]:.0f}",
        f"{found['Temp'][hottest].mean():.0f}",
        f"{found['Volume'][hottest].mean() / found['Volume'][0]:.2f}",
        f"{min(nearest_distances(atoms).min() for atoms in frames):.2f}",
        f"{relative_rmse(student, path):.1%}",
    )


def evenly_fitted(material, teacher, count, *options):
    """What mlip-train makes of evenly spaced frames of MD like the test's."""
    path = material.folder / "even.xyz"
    if not path.exists():
        student = material.folder / "student/best.mlip"
        labelled(heat(material, student, TEACHER_STEPS, START_SEED, "even", 2 * N_FRAMES)[0], teacher, path)
    frames = ase.io.read(path, ":")
    places = np.linspace(len(frames) - 1, 0, count, endpoint=False).astype(int)
    ase.io.write(material.folder / "train.xyz", [frames[k] for k in reversed(places)])
    out = material.folder / f"even_{count}{''.join(options)}"
    if not (out / "report.html").exists():
        mlip("train", "train.xyz", *options, "--out", out, folder=material.folder, timeout=None)
    return out / "best.mlip"


def comparison_rows(material, teacher):
    """The teacher stands in for DFT, as an ASE calculator. The job is made to go on when it could stop."""

    def show(kind, count, potential):
        tests = [material.folder / name for name in ("test.xyz", "long.xyz")]
        row(material.name, kind, count, *[f"{relative_rmse(potential, test):.2%}" for test in tests])

    (material.folder / "dft.py").write_text(CALCULATOR.format(path=str(teacher)))
    rounds, _ = learn(material, "dft.py", "costly", "--tolerance=0", f"--max-labels={COUNTS[-1]}")
    for count, each in zip(COUNTS, rounds[1:-1], strict=False):
        show("mlip-learn", count, material.folder / f"costly/round_{each['round']:02}/fit/best.mlip")
    for count in COUNTS:
        show("even", 2 * count, evenly_fitted(material, teacher, 2 * count))
    count = 2 * COUNTS[-1]
    show("even, with teachers", count, evenly_fitted(material, teacher, count, "--schedule=teachers"))


def learning(_):
    if not NEQUIX.exists():
        mlip("import", NEQUIX.stem, "-o", NEQUIX)
    headings = "Rounds", "Labels", "CPU seconds", "Force RMSE", "Energy RMSE, meV/atom"
    table("Material", *headings, "Teacher, µs", "Student, µs", "Speed-up")
    for material in MATERIALS:
        student_row(material, NEQUIX)
    print()
    table("Material", "ps", "Last temperature, K", "Last volume", "Shortest distance, Å", "Force RMSE")
    for material in MATERIALS:
        nanosecond_row(material, NEQUIX)
    print()
    table("Material", "Frames", "Labels", "Teacher's MD", "1 ns")
    for material in MATERIALS:
        comparison_rows(material, NEQUIX)


SECTIONS = [learning]
