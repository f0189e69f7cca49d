"""Each example in short form, with the ready potentials."""

import itertools
import os
import re
import sys

import numpy as np
import pytest
from ase import Atoms, units
from ase.build import bulk
from mlip_native import MLIPCalculator
from support import (
    BIN,
    EXAMPLES,
    LMP,
    MPIRUN,
    POTENTIALS,
    ROOT,
    lammps_command,
    launcher,
    run,
    thermo,
)

PATH = {"PATH": f"{BIN}:{ROOT / '.deps/bin'}:{os.environ['PATH']}"}


@pytest.fixture
def example(tmp_path):
    def output(name, **variables):
        return run(*lammps_command(EXAMPLES / f"{name}.in", 2, **variables), folder=tmp_path).stdout

    return output


def printed(output, name):
    return float(re.search(rf"^{name} = (\S+)", output, re.MULTILINE)[1])


def test_nve(example):
    assert np.ptp(thermo(example("nve", steps=200))["TotEng"]) / 512 < 5e-4


def test_melt(example):
    assert thermo(example("melt", steps=300))["Density"][-1] == pytest.approx(2.25, abs=0.1)


# DFT, by Lysogorskiy et al. 2021; the lattice constants give the volume of the lowest training frame.
@pytest.mark.parametrize(
    "element, lattice, a, constants, vacancy",
    [("Si", "diamond", 5.469, [147, 50, 73], 3.67), ("Cu", "fcc", 3.628, [177, 132, 82], 1.07)],
)
def test_elastic_constants_and_vacancies(example, element, lattice, a, constants, vacancy):
    crystal = {"potential": f"{element}.mlip", "element": element, "lattice": lattice, "a": a}
    output = example("elastic", **crystal)
    assert printed(output, "a") == pytest.approx(a, rel=0.005)
    assert [printed(output, name) for name in ("C11", "C12", "C44")] == pytest.approx(constants, rel=0.15)
    assert printed(example("vacancy", **crystal), "vacancy") == pytest.approx(vacancy, rel=0.15)


def test_neb(tmp_path):
    output = run(
        *launcher(5),
        LMP,
        "-partition",
        "5x1",
        "-in",
        EXAMPLES / "neb.in",
        "-var",
        "steps",
        60,
        folder=tmp_path,
    ).stdout
    last = [line.split() for line in output.splitlines() if re.match(r" *\d+ +\d", line)][-1]
    forward, back = map(float, last[6:8])
    assert forward == pytest.approx(back, abs=0.01)
    assert forward == pytest.approx(0.74, abs=0.12)


def test_green_kubo(example, tmp_path):
    """So short a run cannot converge, but its flux has a known size, and its integral can be redone."""
    output = example("green_kubo", steps=400)
    atoms, volume, kelvin = 512, (4 * 5.48e-10) ** 3, 1000
    assert thermo(output)["Temp"] == pytest.approx(kelvin, rel=0.1)
    assert np.ptp(thermo(output)["TotEng"]) / atoms < 1e-4

    last_block = (tmp_path / "flux.txt").read_text().split("\n400 ")[1].splitlines()[1:]
    table = np.loadtxt(last_block)
    seconds = 1e-15 * table[:, 1]
    correlation = table[:, 3:].mean(axis=1) * (units._e * 1e-10 / 1e-12) ** 2
    conductivity = np.trapezoid(correlation, seconds) / (volume * units._k * kelvin**2)
    assert printed(output, "conductivity") == pytest.approx(conductivity, rel=1e-3)

    # Each of 3N modes carries kT, so that <Jx²> = N (kT)² <v²>. Sound in silicon has 4.7 to 9.4 km/s, and
    # most phonons are slower.
    speed = np.sqrt(correlation[0] / atoms) / (units._k * kelvin)
    assert 3000 < speed < 9400


def test_swap(example):
    table = thermo(example("swap", steps=400))
    assert table["c_antisites"][[0, -1]].tolist() == [2, 0]
    assert table["f_swaps[1]"][-1] == 2 * table["Step"][-1]
    assert table["f_swaps[2]"][-1] < 5  # any other swap costs many times kT

    crystal = bulk("InP", "zincblende", 5.83, cubic=True).repeat(2)
    perfect = MLIPCalculator(POTENTIALS / "InP.mlip").get_potential_energy(crystal)
    assert table["PotEng"][-1] - perfect == pytest.approx(1.5 * len(crystal) * units.kB * 300, rel=0.4)


def test_cascade(example):
    output = example("cascade", cells=4, steps=500, energy=300)
    assert "closer than any that the training data covers" in output
    assert np.ptp(thermo(output)["TotEng"]) < 1
    assert thermo(output)["c_displaced"][-1] >= 2


@pytest.mark.filterwarnings("ignore:.*training data")
@pytest.mark.parametrize("path", sorted(POTENTIALS.glob("*.mlip")), ids=lambda path: path.stem)
def test_ready_potentials_hand_over_to_zbl_without_a_wall_or_a_hole(path):
    calculator = MLIPCalculator(path)
    pairs = itertools.product(calculator.potential.numbers, repeat=2)
    for pair, shortest in zip(pairs, calculator.potential.settings["shortest"], strict=True):
        dimers = [Atoms(pair, [[0, 0, 0], [r, 0, 0]]) for r in shortest * np.linspace(0.7, 1, 61)]
        forces = [calculator.get_forces(atoms)[1, 0] for atoms in dimers]
        assert min(forces) > -5 and max(forces) < 300, pair


def test_uncertainty(example, committee):
    output = example("uncertainty", potential=committee, steps=2000, limit=0.15)
    assert "Fix halt condition" in output
    assert 0 < thermo(output)["c_worst"][0] < 0.15


def test_phonons():
    output = run(sys.executable, ROOT / "examples/ase/phonons.py", POTENTIALS / "Si.mlip").stdout
    assert [float(word) for word in output.split()[1:7]] == pytest.approx([0, 0, 0, 15, 15, 15], abs=0.6)


@pytest.fixture
def slurm(tmp_path):
    """Stand-ins for its commands."""
    scripts = {"srun": f'shift; exec {MPIRUN} -np 2 "$@"', "scontrol": 'echo "$@" >> requeued'}
    for name, script in scripts.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    return {"PATH": f"{tmp_path}:{PATH['PATH']}", "SLURM_JOB_ID": "7"}


def test_the_training_job_requeues_itself_until_it_is_done(slurm, data, tmp_path):
    job = [ROOT / "examples/slurm/train.sh", data / "test.xyz", "--preset", "fast", "--epochs", 2]
    run(*job, folder=tmp_path, env=slurm | {"SLURM_JOB_END_TIME": "1"})
    assert "Finished" in run(*job, folder=tmp_path, env=slurm).stdout
    assert (tmp_path / "requeued").read_text() == "requeue 7\n"


def test_the_md_job(slurm, tmp_path):
    output = run(
        ROOT / "examples/slurm/md.sh",
        "-in",
        EXAMPLES / "nve.in",
        "-var",
        "steps",
        5,
        folder=tmp_path,
        env=slurm,
    ).stdout
    assert "on 2 procs for 5 steps" in output
