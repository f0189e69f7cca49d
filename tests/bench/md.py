"""Benchmarks in LAMMPS, on silicon at 1000 K. Times are whole steps, in µs an atom."""

import re

import numpy as np
from common import FOLDER, SEVENNET, by_preset, finish, has_sevennet, row, start, table
from support import (
    EXAMPLES,
    OBSERVE,
    drift,
    lammps,
    lammps_command,
    loop_time,
    read_snapshot,
    run,
    snapshot,
    thermo,
)

SILICON = "lattice diamond 5.47", 28.0855
ATOM_STEPS = {"fast": 1.5e6, "balanced": 4e5, "accurate": 4e4}  # of one timing


def deck(pair, cells, steps, crystal=SILICON):
    """A lattice with the displacements and velocities of about 1000 K, so that it needs no equilibration."""
    x, y, z = np.broadcast_to(cells, 3)
    return f"""units metal
{crystal[0]}
region box block 0 {x} 0 {y} 0 {z}
create_box 1 box
create_atoms 1 box
mass 1 {crystal[1]}
{pair}
neighbor 1.0 bin
displace_atoms all random 0.15 0.15 0.15 1 units box
velocity all create 1000 1 loop geom
fix md all nve
{OBSERVE}
run {int(steps)}
"""


def ours(potential, elements="Si"):
    return (
        f"plugin load mlipplugin.so\npair_style mlip precision float32\npair_coeff * * {potential} {elements}"
    )


def snap(element, kind=".quadratic"):
    stem = f"{element}_Zuo_JPCA2020{kind}.snap"
    return f"pair_style snap\npair_coeff * * {stem}coeff {stem}param {element}"


def silicon(data, presets=("fast", "balanced")):
    return {preset: by_preset(data, "Si", preset)[0] for preset in presets}


def speed(data):
    eam = "pair_style eam/alloy\npair_coeff * * Cu_mishin1.eam.alloy Cu"
    cases = {
        "quadratic SNAP": (deck(snap("Si"), 8, 3), ""),
        "EAM, 4,000 Cu": (deck(eam, 10, 500, ("lattice fcc 3.68", 63.546)), ""),
    }
    for simd in "", "avx2":
        for preset, potential in silicon(data, ATOM_STEPS).items():
            cases[f"{preset}, {simd or 'widest SIMD'}"] = (
                deck(ours(potential), 8, ATOM_STEPS[preset] / 4096),
                simd,
            )
    best = dict.fromkeys(cases, np.inf)
    for _ in range(3):
        for name, (script, simd) in cases.items():
            best[name] = min(best[name], loop_time(lammps(script, FOLDER, env={"MLIP_SIMD": simd}).stdout))
    snap_time, eam_time, *_ = best.values()
    table("4,096 Si, one core", "µs", "Times SNAP's speed", "Times EAM's cost")
    for name, time in best.items():
        row(name, f"{time:.2f}", f"{snap_time / time:.1f}", f"{time / eam_time:.1f}")


def launch(script, core=0):
    (FOLDER / f"{core}.in").write_text(script)
    return start(lammps_command(f"{core}.in"), core)


def size(data):
    """Our memory is the process's peak above that with a pair style that only asks for the same list."""
    table("Preset", "Atoms", "µs", "Bytes an atom")
    for preset, potential in silicon(data).items():
        for cells in 5, 11, 23, 50:
            atoms = 8 * cells**3
            runs = [
                finish(launch(deck(ours(potential), cells, max(3, ATOM_STEPS[preset] / atoms))))
                for _ in range(2)
            ]
            _, base = finish(launch(deck("pair_style zero 5 full\npair_coeff * *", cells, 1)))
            memory = f"{(runs[0][1] - base) / atoms:.0f}" if cells > 20 else ""
            row(preset, f"{atoms:,}", f"{min(loop_time(output) for output, _ in runs):.2f}", memory)


def parallel(data):
    """Weak scaling, beside two one-core runs of half the system at the same time; and strong, beside one
    core."""
    table("8,192 Si", "Two runs, µs", "Two ranks", "Two threads", "Two ranks' speed-up on one core")
    for preset, potential in silicon(data).items():
        half, whole = (deck(ours(potential), (x, 8, 8), ATOM_STEPS[preset] / 4096) for x in (8, 16))
        rounds = []
        for _ in range(3):
            both = [launch(half, core) for core in (0, 1)]
            joint = 1 / sum(1 / loop_time(finish(process)[0]) for process in both)
            rounds.append(
                [
                    joint,
                    *(loop_time(lammps(whole, FOLDER, *cores).stdout) for cores in ((2, 1), (1, 2), (1, 1))),
                ]
            )
        joint, ranks, threads, alone = np.min(rounds, axis=0)
        row(preset, f"{joint:.2f}", f"{joint / ranks:.0%}", f"{joint / threads:.0%}", f"{alone / ranks:.2f}")


def exchange(data):
    """Counted, not timed."""
    table(
        "Preset",
        "Ranks",
        "Atoms a rank",
        "KB sent a rank and step",
        "Largest rank's atoms, and neighbours, over the mean",
    )
    count = "compute sent all pair mlip\nthermo_style custom step c_sent[1]\nrun 0"
    for preset, potential in silicon(data, ATOM_STEPS).items():
        for side in 2, 3:
            output = lammps(
                deck(ours(potential), 8 * side, 0).replace("run 0", count), FOLDER, side**3
            ).stdout
            shares = [
                re.search(rf"{name}: +(\S+) ave +(\S+) max", output).groups()
                for name in ("Nlocal", "FullNghs")
            ]
            sent = thermo(output)["c_sent[1]"][0] / side**3 / 1e3
            row(
                preset,
                side**3,
                4096,
                f"{sent:.0f}",
                ", ".join(f"{float(most) / float(mean):.3f}" for mean, most in shares),
            )


def agreement(data):
    table("Against one rank", "Ranks", "eV/atom", "Largest, eV/Å")
    potentials = silicon(data) | ({"SevenNet-0": SEVENNET} if has_sevennet() else {})
    lammps(deck(ours(potentials["fast"]), 6, 100) + "write_data hot.data", FOLDER)
    for name, potential in potentials.items():
        script = f"units metal\nread_data hot.data\n{ours(potential)}{OBSERVE}run 0{snapshot('ranks')}"
        one, *others = (
            lammps(script, FOLDER, ranks) and read_snapshot(FOLDER, "ranks", ["Si"]) for ranks in (1, 2, 3)
        )
        for ranks, atoms in enumerate(others, 2):
            energy = abs(atoms.get_potential_energy() - one.get_potential_energy()) / len(one)
            row(name, ranks, f"{energy:.0e}", f"{np.abs(atoms.get_forces() - one.get_forces()).max():.0e}")


def conservation(data):
    table("512 Si, NVE, 50 ps at 1 fs", "K", "Drift, eV/atom/ps")
    for preset, potential in silicon(data).items():
        command = lammps_command(EXAMPLES / "nve.in", 2, potential=potential, steps=50000)
        found = thermo(run(*command, folder=FOLDER, env={"OMP_NUM_THREADS": "1"}).stdout)
        row(preset, f"{found['Temp'][100:].mean():.0f}", f"{drift(found, 512):.1e}")


def leaks(data):
    table("64 Si, NPT with `balanced`", "Peak memory, MB")
    for steps in 10000, 100000:
        script = deck(ours(silicon(data)["balanced"]), 2, steps).replace(
            "all nve", "all npt temp 1000 1000 0.1 aniso 0 0 1"
        )
        row(f"{steps:,} steps", f"{finish(launch(script))[1] / 1e6:.1f}")


SECTIONS = [speed, size, parallel, exchange, agreement, conservation, leaks]
