"""Estimates a step on an H100 without a GPU. The back end's sm_90 code runs on an interpreter for a small
crystal, its results are checked against the CPU's, and what it did is scaled to a large system."""

import argparse
import ctypes
import json
import os
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import ase.build
import ase.io
import numpy as np
from ase import Atoms
from ase.neighborlist import neighbor_list
from mlip_native.library import ERROR, HANDLE, MLIPError, checked
from mlip_native.potential import Array, Context, Potential

LIBRARY = Path(__file__).resolve().parents[3] / "build/estimate/libmlip_cuda.so"

RESOURCES = ("issue", "L1", "L2", "atomics", "HBM", "SGEMM")  # device.cpp has their rates
LAUNCH_SECONDS = 2.5e-6
EFFICIENCIES = (0.75, 0.5)  # the fractions of the floor's speed that real kernels may reach

Launch = dict[str, Any]  # a record of device.cpp


def seconds(launch: Launch, resource: str) -> float:
    return float(launch[f"seconds of {resource}"])


def bound(launch: Launch) -> str:
    return max(RESOURCES, key=lambda resource: seconds(launch, resource))


def floor(launches: Iterable[Launch]) -> float:
    return sum(seconds(launch, bound(launch)) for launch in launches)


def total(launches: Iterable[Launch], count: str) -> float:
    return sum(float(launch[count]) for launch in launches)


# ---- Cases ----


def perovskite() -> Atoms:
    sites = [(0, 0, 0), (0.5, 0.5, 0.5), (0.5, 0.5, 0), (0.5, 0, 0.5), (0, 0.5, 0.5)]
    return Atoms("SrTiO3", scaled_positions=sites, cell=[3.905] * 3, pbc=True)


def silicon() -> Atoms:
    return ase.build.bulk("Si", a=5.47, cubic=True)


def sevennet(irreps: str, l_max: int) -> dict[str, Any]:
    return {"parity": "none", "skip": "shared", "l_max": l_max, "irreps": f"{irreps} " * 4 + "128x0e"}


@dataclass
class Case:
    model: str
    settings: dict[str, Any]
    cell: Callable[[], Atoms]
    repeats: dict[str, tuple[int, int, int]]  # by mode


MACE_MEDIUM = {
    "r_max": 6,
    "channels": 128,
    "radial_basis": 10,
    "first_interaction": "density",
    "interaction": "density_residual",
    "agnesi": [1.08, 0.92, 4.58],
}
BALANCED = {
    "r_max": 5.7,
    "layers": 2,
    "channels": 16,
    "l_max": 4,
    "later_l_max": 3,
    "state_l_max": 2,
    "shortest": 1.9,
}
SILICON_REPEATS = {"md": (4, 4, 4), "training": (2, 2, 2)}
CASES = {
    "mace": Case("mace", MACE_MEDIUM, perovskite, {"md": (4, 4, 4), "training": (3, 2, 2)}),
    "sevennet-0": Case("nequip", sevennet("128x0e+64x1e+32x2e", 2), silicon, SILICON_REPEATS),
    "sevennet-l3i5": Case("nequip", sevennet("128x0e+64x1e+32x2e+32x3e", 3), silicon, SILICON_REPEATS),
    "balanced": Case(
        "acenet",
        BALANCED,
        silicon,
        {"md": (4, 4, 4), "training": (4, 4, 4)},
    ),
}


def set_up(name: str, mode: str, options: argparse.Namespace) -> tuple[Potential, Atoms]:
    if options.structure:
        atoms = ase.io.read(options.structure, 0)
        assert isinstance(atoms, Atoms)
        atoms = atoms.repeat(options.repeat or 1)
    else:
        atoms = CASES[name].cell().repeat(options.repeat or CASES[name].repeats[mode])
        atoms.rattle(options.rattle, seed=1)
    numbers = sorted(set(atoms.numbers.tolist()))
    if name in CASES:
        return Potential.create(CASES[name].model, CASES[name].settings, numbers), atoms
    return Potential.load(name).derive(numbers), atoms


# ---- Running ----


@cache
def device() -> ctypes.CDLL:
    library = ctypes.CDLL(str(LIBRARY))
    library.estimate_set_growth.argtypes = [ctypes.c_double]
    library.estimate_take_records.restype = ctypes.c_char_p
    return library


def take_launches() -> list[Launch]:
    return [json.loads(line) for line in device().estimate_take_records().splitlines()]


def md_step(context: Context, atoms: Atoms) -> Array:
    return context.compute([atoms], ["forces", "virial"])["forces"]


def training_step(context: Context, atoms: Atoms) -> Array:
    """New weights, and the gradient of a loss on the energy and forces."""
    library = context.library
    library.mlip_weight_count.argtypes = library.mlip_weights.argtypes = [HANDLE]
    library.mlip_weights.restype = ctypes.POINTER(ctypes.c_float)
    library.mlip_gradient.argtypes = [HANDLE, HANDLE, HANDLE, ERROR]
    potential = context.potential.handle
    weights = np.array(
        np.ctypeslib.as_array(library.mlip_weights(potential), [library.mlip_weight_count(potential)])
    )
    library.mlip_set_weights(potential, weights.ctypes.data)
    context.compute([atoms], ["forces"])
    by_energy = np.ones(1)
    by_forces = np.random.default_rng(1).normal(size=(len(atoms), 3))
    derivatives = (HANDLE * 4)(by_energy.ctypes.data, None, by_forces.ctypes.data, None)
    gradient = np.empty_like(weights)
    checked(library.mlip_gradient, context.handle, derivatives, gradient.ctypes.data)
    return gradient.astype(float)


STEPS = {"md": md_step, "training": training_step}
TOLERANCE = 1e-3  # of the largest force or gradient


@dataclass
class Estimate:
    title: str
    launches: list[Launch]  # of one step of the large system
    atoms: int  # of that system
    sample_atoms: int
    edges: float  # an atom
    difference: float  # from the CPU

    @property
    def growing(self) -> list[Launch]:
        return [launch for launch in self.launches if launch["grows"]]

    @property
    def fixed(self) -> list[Launch]:
        return [launch for launch in self.launches if not launch["grows"]]


def estimate(title: str, potential: Potential, atoms: Atoms, mode: str, real_atoms: int) -> Estimate:
    """Of the second step, when the lists are built."""
    options = {"training": True} if mode == "training" else {"skin": 1.0}
    device().estimate_set_growth(0)
    context = Context(potential, "cuda", **options)
    device().estimate_set_growth(real_atoms / len(atoms))
    device().estimate_skip_graphs(True)
    STEPS[mode](context, atoms)
    device().estimate_skip_graphs(False)
    take_launches()
    found = STEPS[mode](context, atoms)
    launches = take_launches()
    expected = STEPS[mode](Context(potential, "cpu", threads=1, **options), atoms)
    difference = np.abs(found - expected).max() / np.abs(expected).max()
    if not difference < TOLERANCE:
        raise MLIPError(
            f"{title} differs from the CPU by {difference:.1e}: a kernel or the interpreter is wrong"
        )
    edges = len(neighbor_list("i", atoms, potential.cutoff)) / len(atoms)
    return Estimate(title, launches, real_atoms, len(atoms), edges, difference)


# ---- Printing ----


def number(x: float) -> str:
    return f"{x:,.0f}" if x >= 100 else np.format_float_positional(round(x, 5), 3, fractional=False, trim="-")


def print_table(rows: list[list[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for label, *cells in rows:
        print(label.ljust(widths[0]), *map(str.rjust, cells, widths[1:]), sep="  ")
    print(flush=True)


def summary(e: Estimate) -> dict[str, str]:
    def an_atom(count: str) -> float:
        return total(e.growing, count) / e.atoms

    kinds = Counter(launch["kind"] for launch in e.launches)
    kernels = {launch["name"]: launch for launch in e.launches if launch["kind"] == "kernel"}.values()
    step_seconds = [floor(e.launches) / share + len(e.launches) * LAUNCH_SECONDS for share in EFFICIENCIES]
    return {
        "Atoms run": str(e.sample_atoms),
        "Difference from the CPU": f"{e.difference:.0e}",
        "Launches": str(kinds["kernel"] + kinds["library"]),
        "  of cuBLAS and CUB": str(kinds["library"]),
        "Memsets": str(kinds["memset"]),
        "Most registers": str(max(kernel["registers"] for kernel in kernels)),
        "Kernels that spill": str(sum(kernel["spilled"] > 0 for kernel in kernels)),
        "Floor on weights alone, µs a step": number(1e6 * floor(e.fixed)),
        "Atomics an edge": number(an_atom("atomics") / e.edges),
        "For an atom:": "",
        "  edges": number(e.edges),
        "  warps' instructions": number(an_atom("instructions")),
        "  warps' global loads": number(an_atom("loads")),
        "  atomics": number(an_atom("atomics")),
        "  cuBLAS, MFLOP": number(1e-6 * an_atom("library_flops")),
        **{
            f"  {level}, MB": number(1e-6 * an_atom(f"{level.lower()}_bytes"))
            for level in ("L1", "L2", "HBM")
        },
        "  floor, µs": number(1e6 * floor(e.growing) / e.atoms),
        **{
            f"    bound by {resource}": number(
                1e6 * floor(x for x in e.growing if bound(x) == resource) / e.atoms
            )
            for resource in RESOURCES
        },
        "  estimate, µs": " to ".join(number(1e6 * time / e.atoms) for time in step_seconds),
    }


def print_summaries(estimates: list[Estimate]) -> None:
    summaries = [summary(e) for e in estimates]
    rows = [[label, *(column[label] for column in summaries)] for label in summaries[0]]
    print_table([["", *(e.title for e in estimates)], *rows])


def print_kernels(e: Estimate, in_order: bool) -> None:
    """Launches on weights alone are starred, and share their cost among the atoms."""
    groups: dict[tuple[str, int], list[Launch]] = {}
    for index, launch in enumerate(e.launches):
        name = launch["name"] + ("" if launch["grows"] else "*")
        groups.setdefault((name, index if in_order else 0), []).append(launch)
    ordered = list(groups.items()) if in_order else sorted(groups.items(), key=lambda item: -floor(item[1]))
    facts = ["registers", "spilled", "resident_warps"]
    counts = ["instructions", "loads", "stores", "shared", "shuffles", "local", "atomics"]
    rows = [["", "launches", "regs", "spill", "warps", *counts, *RESOURCES, "floor", "bound"]]
    for (name, _), group in ordered:
        times = [sum(seconds(launch, resource) for launch in group) for resource in RESOURCES]
        rows.append(
            [
                name,
                str(len(group)),
                *(str(group[0].get(fact, "")) for fact in facts),
                *(f"{total(group, count) / e.atoms:,.0f}" for count in counts),
                *(f"{1e9 * time / e.atoms:.1f}" for time in (*times, floor(group))),
                bound(max(group, key=lambda launch: floor([launch]))),
            ]
        )
    print(f"{e.title}: counts for an atom, and then ns an atom")
    print_table(rows)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=f"{', '.join(CASES)}, or a .mlip file")
    parser.add_argument("--mode", choices=STEPS, help="(default: both)")
    parser.add_argument("--kernels", action="store_true", help="list the kernels, the slowest first")
    parser.add_argument("--launches", action="store_true", help="list the launches, in their order")
    parser.add_argument("--structure", help="a file of a few hundred atoms, in place of the case's crystal")
    parser.add_argument("--repeat", type=int, nargs=3, help="cells to run; more have fewer spare rows")
    parser.add_argument("--rattle", type=float, default=0.03, help="of the case's crystal (default: 0.03 Å)")
    parser.add_argument("--atoms", type=int, default=20000, help="of the real system (default: 20000)")
    options = parser.parse_args()
    for name in options.cases:
        if name not in CASES and not options.structure:
            parser.error(f"{name} is none of {', '.join(CASES)}; a potential's file needs --structure")
    return options


def main() -> None:
    options = parse_options()
    os.environ["MLIP_CUDA_LIBRARY"] = str(LIBRARY)
    os.environ["MLIP_CUDA_VARIANTS"] = os.environ.get("MLIP_CUDA_VARIANTS") or "default"
    for mode in [options.mode] if options.mode else STEPS:
        estimates = []
        for name in options.cases:
            potential, atoms = set_up(name, mode, options)
            estimates.append(estimate(f"{Path(name).stem}, {mode}", potential, atoms, mode, options.atoms))
            if options.kernels or options.launches:
                print_kernels(estimates[-1], options.launches)
        print_summaries(estimates)


if __name__ == "__main__":
    try:
        main()
    except (MLIPError, OSError) as error:
        raise SystemExit(f"gpu-estimate: {error}") from None
