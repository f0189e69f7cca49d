"""The training sets of other potentials: NumPy's .npz, and MLIP's .cfg."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from ase import Atoms

from ..library import MLIPError
from .files import plain, read_text
from .frames import Dropped, Job, Step, add_values

NPZ_NAMES = {
    "energies": "energy",
    "E": "energy",
    "F": "forces",
    "e_unit": "energy_unit",
    "r_unit": "length_unit",
}


def _take(arrays: dict[str, Any], *names: str) -> Any:
    """Removes and returns the first of these that there is, or None."""
    return next((arrays.pop(name) for name in names if name in arrays), None)


def _with_usual_names(arrays: dict[str, Any], job: Job) -> dict[str, Any]:
    renamed = dict(arrays)
    for name, usual in NPZ_NAMES.items():
        is_by_atom = name == "energies" and name in arrays and arrays[name][0].size > 1
        if name in arrays and usual not in renamed and name not in job.keys and not is_by_atom:
            renamed[usual] = renamed.pop(name)
    is_rmd17 = "old_indices" in arrays
    renamed.setdefault("energy_unit", np.array("kcal/mol" if is_rmd17 else "not stated"))
    return {
        name: values.astype(str) if values.dtype.kind == "S" else values for name, values in renamed.items()
    }


def from_npz(path: Path, job: Job) -> Iterator[Step]:
    """The layouts of rMD17, which is in kcal/mol, and of sGDML, whose lattice has its vectors in columns."""
    with np.load(plain(path, job.scratch)) as file:
        arrays = _with_usual_names(dict(file), job)
        numbers = _take(arrays, "nuclear_charges", "z", "Z", "numbers", "atomic_numbers")
        positions = _take(arrays, "coords", "R", "positions", "pos")
        if numbers is None or positions is None or positions.ndim != 3:
            raise MLIPError(
                f"it has {', '.join(file)}; give atomic numbers z, and positions R by frame and atom"
            )
    count, size, _ = positions.shape
    cells = (
        np.swapaxes(arrays.pop("lattice"), -1, -2) if "lattice" in arrays else _take(arrays, "cell", "cells")
    )
    periodic = np.broadcast_to(arrays.pop("pbc", cells is not None), (count, 3))
    cells = np.broadcast_to(0 if cells is None else cells, (count, 3, 3))
    numbers = np.broadcast_to(numbers, (count, size))
    common = {
        name: values for name, values in arrays.items() if values.size == 1 and values.shape != (count,)
    }
    by_frame = {name: values for name, values in arrays.items() if values.shape[:1] == (count,)}
    for name in arrays.keys() - common.keys() - by_frame.keys():
        if name in ("energy", "forces", *job.keys):
            raise MLIPError(f"it has {count} frames, but {name} for {len(arrays[name])}; correct it")
    for k in range(count):
        frame = Atoms(numbers[k], positions[k], cell=cells[k], pbc=periodic[k])
        add_values(frame, common | {name: np.asarray(values[k]) for name, values in by_frame.items()})
        yield frame


def _cfg_sections(block: str) -> dict[str, tuple[list[str], list[list[float]]]]:
    """A section is a line that starts with a word, and then the lines of numbers below it."""
    sections: dict[str, tuple[list[str], list[list[float]]]] = {}
    rows: list[list[float]] = []
    for words in filter(None, (line.lower().split() for line in block.splitlines())):
        if re.match(r"[-+.\d]|nan|inf", words[0]):
            rows.append([float(word) for word in words])
        else:
            rows = []
            sections[words[0].rstrip(":")] = (words[1:], rows)
    return sections


def _cfg_frame(block: str, job: Job) -> Atoms:
    sections = _cfg_sections(block)
    rows = {name: rows for name, (_, rows) in sections.items()}
    table = dict(zip(sections["atomdata"][0], np.transpose(rows["atomdata"]), strict=True))
    if len(table["type"]) != rows["size"][0][0]:
        raise MLIPError("a frame's Size is not its number of atoms; correct it")

    def take_vectors(prefix: str) -> Any:
        return np.transpose([table.pop(prefix + axis) for axis in "xyz"])

    sides = rows.get("supercell", [])
    cell = np.array(sides + [[0, 0, 0]] * (3 - len(sides)))
    positions = take_vectors("cartes_") if "cartes_x" in table else take_vectors("direct_") @ cell
    frame = Atoms(job.symbols_of(table.pop("type").astype(int)), positions, cell=cell, pbc=cell.any(axis=1))
    if "fx" in table:
        frame.arrays["forces"] = take_vectors("f")
    frame.arrays |= {name: column for name, column in table.items() if name != "id"}
    frame.info = dict(re.findall(r"(?im)^\s*Feature[ \t]+(\S+)[ \t]+(.*\S)", block))
    if "energy" in rows:
        frame.info["energy"] = rows["energy"][0][0]
    if "plusstress" in rows:
        virial = dict(zip(sections["plusstress"][0], rows["plusstress"][0], strict=True))
        frame.info["virial"] = np.array([[virial["".join(sorted(a + b))] for b in "xyz"] for a in "xyz"])
    if "stress" in rows:  # the old header, whose unit is not fixed
        frame.info["cfg_stress"] = np.array(rows["stress"][0])
    return frame


def from_cfg(path: Path, job: Job) -> Iterator[Step]:
    """MLIP's, for moment tensor potentials."""
    for block in re.split("(?i)BEGIN_CFG", read_text(path))[1:]:
        yield _cfg_frame(block, job) if "END_CFG" in block.upper() else Dropped.INCOMPLETE
