"""Whatever ASE or dpdata reads."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import ase.db
import ase.io
import numpy as np
from ase import Atoms
from ase.constraints import FixAtoms, FixCartesian, FixedLine, FixedPlane, FixScaled
from ase.data import chemical_symbols
from ase.io.extxyz import per_atom_properties

from ..library import MLIPError
from .files import START, plain, read_text
from .frames import Dropped, Job, Step, add_values, element_of, set_moves

# ---- ASE ----


def moves_of(atoms: Atoms) -> Any:
    """The components that its constraints would not zero."""
    rounding = 1e-12
    forces = np.tile(np.sqrt([2, 3, 5]), (len(atoms), 1))  # in no special direction
    for constraint in atoms.constraints:
        if isinstance(constraint, FixAtoms | FixCartesian | FixScaled | FixedLine | FixedPlane):
            constraint.adjust_forces(atoms, forces)
    return np.abs(forces) > rounding


def with_results(atoms: Atoms) -> Atoms:
    """Takes a calculator's results as they are, since a constraint would zero forces."""
    frame: Atoms = atoms.copy()
    set_moves(frame, moves_of(atoms))
    results = atoms.calc.results if atoms.calc else {}
    for name, result in results.items():
        if result is None:
            continue
        if name in per_atom_properties:
            frame.arrays[name] = np.reshape(result, (len(atoms), -1))
        else:
            frame.info[name] = result
    return frame


def from_ase(path: Path, job: Job, form: str) -> Iterator[Atoms]:
    for atoms in ase.io.iread(plain(path, job.scratch), ":", format=form, do_not_split_by_at_sign=True):
        yield with_results(atoms)


def from_lammps(path: Path, job: Job, form: str) -> Iterator[Step]:
    """ASE would take type 1 for hydrogen, and gives a dump an energy of zero."""
    start = read_text(path, START)
    names_elements = re.search(r"(?m)^ITEM: ATOMS.* (element|mass)\b|^Masses", start)
    for frame in from_ase(path, job, form):
        frame.info.pop("energy", None)
        if not names_elements or (job.elements and frame.has("type")):
            types = frame.arrays.get("type", frame.numbers)
            frame.set_chemical_symbols(job.symbols_of(types.astype(int), first=1))
        if re.search(r"ITEM: UNITS\s+real", start):
            frame.info["energy_unit"] = "kcal/mol"
        yield frame


def from_database(path: Path, job: Job) -> Iterator[Step]:
    """SchNetPack keeps its labels in each row's data, and their units in the metadata."""
    database = ase.db.connect(plain(path, job.scratch), type="db", use_lock_file=False)
    for row in database.select():
        frame = with_results(row.toatoms())
        add_values(frame, row.key_value_pairs | dict(row.data))
        for name, unit in database.metadata.get("_property_unit_dict", {}).items():
            frame.info[f"{name}_unit"] = re.sub(r"(/\w+)\1\1", r"\1^3", unit)  # as in eV/Ang/Ang/Ang
        if "_distance_unit" in database.metadata:
            frame.info["length_unit"] = database.metadata["_distance_unit"]
        yield frame


# ---- dpdata ----

DPDATA_NAMES = {"energies": "energy", "virials": "virial"}
DPDATA_STRUCTURE = (
    "atom_names atom_numbs atom_types real_atom_names real_atom_types orig cells coords stress move"
)


def dpdata_format(form: str) -> Any:
    """Its readers are called directly, since a System would turn the cell, and refuse a left-handed one."""
    try:
        from dpdata.format import Format
    except ImportError:
        raise MLIPError(f"{form} is no format of ASE's; for those of dpdata, pip install dpdata") from None
    formats = Format.get_formats()  # type: ignore[no-untyped-call]
    if form not in formats:
        raise MLIPError(f"neither ASE nor dpdata has a format {form}; correct --format")
    return formats[form]()


def _symbols(data: dict[str, Any], job: Job) -> list[str]:
    """The names of kinds such as Fe1 show their element. Those such as Type_0, OW or HO do not."""
    names = [str(name) for name in data["atom_names"]]
    if job.elements and not set(names) <= set(chemical_symbols):
        return job.symbols_of(data["atom_types"])
    if not all(re.split("[^A-Za-z]", name)[0] in chemical_symbols[1:] for name in names):
        raise MLIPError(f"its atom types are {' '.join(names)[:80]}; name their elements with --elements")
    return [element_of(names[kind]) for kind in data["atom_types"]]


def _frames_of(data: dict[str, Any], job: Job) -> Iterator[Atoms]:
    count = len(data.get("coords", ()))
    by_frame = {
        DPDATA_NAMES.get(name, name): values
        for name, values in data.items()
        if name not in DPDATA_STRUCTURE.split() and isinstance(values, np.ndarray) and values.size
    }
    for name in "energy", "forces", "virial":
        if len(by_frame.get(name, range(count))) != count:
            raise MLIPError(f"it has {count} frames, but {name} for {len(by_frame[name])}; check the files")
    symbols = _symbols(data, job) if count else []
    for k in range(count):
        cell = None if data.get("nopbc") else data["cells"][k]
        frame = Atoms(symbols, data["coords"][k], cell=cell, pbc=np.any(cell))
        add_values(
            frame, {name: np.asarray(values[k]) for name, values in by_frame.items() if len(values) == count}
        )
        if "move" in data:
            set_moves(frame, data["move"][k])
        yield frame


def from_dpdata(path: Path, job: Job, form: str) -> Iterator[Atoms]:
    reader = dpdata_format(form)
    # Some formats take the stem of several files.
    name = str(plain(path, job.scratch) if path.exists() else path)
    try:
        systems = reader.from_labeled_system(name)
    except NotImplementedError:
        systems = reader.from_system(name)
    if isinstance(systems, dict):
        systems = [systems]
    for data in systems:
        yield from _frames_of(data, job)


def from_pwmat(path: Path, job: Job) -> Iterator[Step]:
    """dpdata leaves unconverged steps out. What it calls the virial is none, so that gets another name."""
    frames = list(from_dpdata(path, job, "pwmat/movement"))
    for frame in frames:
        if "virial" in frame.info:
            frame.info["pwmat_stress"] = frame.info.pop("virial")
        yield frame
    n_steps = read_text(path).count("atoms,Iteration")
    yield from [Dropped.UNCONVERGED] * (n_steps - len(frames))


def from_deepmd(path: Path, job: Job) -> Iterator[Step]:
    """Every system in or below the folder."""
    for folder in sorted(file.parent for file in plain(path, job.scratch).rglob("type.raw")):
        if any(folder.glob("set.*/real_atom_types.npy")):
            for data in dpdata_format("deepmd/npy/mixed").from_labeled_system_mix(str(folder)):
                yield from _frames_of(data, job)
        else:
            yield from from_dpdata(folder, job, "deepmd/npy" if any(folder.glob("set.*")) else "deepmd/raw")


def from_deepmd_hdf5(path: Path, job: Job) -> Iterator[Step]:
    """Every system in the file."""
    reader = dpdata_format("deepmd/hdf5")
    import h5py  # dpdata needs it too

    with h5py.File(plain(path, job.scratch)) as file:
        names: list[str] = []
        file.visit(names.append)
        for name in names:
            if Path(name).name == "type.raw":
                yield from _frames_of(reader.from_labeled_system(file[name].parent), job)
