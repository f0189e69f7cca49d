"""The ready potentials: their properties, and 100 ps of MD with each."""

import re

import ase.build
import ase.io
import ase.neighborlist
import ase.units
import numpy as np
from ase.geometry.rdf import get_rdf
from common import FOLDER, files_of, maes, row, table
from md import ours
from support import EXAMPLES, POTENTIALS, lammps, lammps_command, run, thermo

# The lattice, its constant, and a temperature at which it melts.
CRYSTALS = {"Si": ("diamond", 5.469, 2600), "Cu": ("fcc", 3.621, 2000), "Li": ("bcc", 3.427, 800)}


def in_the_data(data, name, per_cell):
    """The lattice constant of the lowest cubic frame, and C11, C12 and C44 from the stresses of its slightly
    strained copies. Their atoms are not relaxed, which for Si and InP makes C44 too high. Where the shears or
    their stresses are missing, it is left out."""
    frames = [
        atoms for path in files_of(data, name) for atoms in ase.io.read(path, ":") if "virial" in atoms.info
    ]
    frames = [atoms for atoms in frames if name != "InP" or 2 * atoms.symbols.count("P") == len(atoms)]
    cubic = [atoms for atoms in frames if np.allclose(atoms.cell, atoms.cell[0, 0] * np.eye(3), atol=1e-4)]
    lowest = min(cubic, key=lambda atoms: atoms.get_potential_energy() / len(atoms))
    rows, stresses = [], []
    for atoms in frames:
        stretch = np.linalg.solve(lowest.cell, atoms.cell)
        strain = (stretch + stretch.T) / 2 - np.eye(3)
        if (
            len(atoms) != len(lowest)
            or np.abs(strain).max() > 0.021
            or atoms.get_potential_energy() > lowest.get_potential_energy() + 0.012 * len(atoms)
        ):
            continue
        for i, j in np.ndindex(3, 3):
            rows.append(
                [strain[i, i], strain.trace() - strain[i, i], 0, 1] if i == j else [0, 0, 2 * strain[i, j], 0]
            )
            stresses.append(
                -np.reshape(atoms.info["virial"], (3, 3))[i, j] / atoms.get_volume() / ase.units.GPa
            )
    constants = np.linalg.lstsq(rows, stresses)[0][:3]
    return f"{np.cbrt(per_cell * lowest.get_volume() / len(lowest)):.4f}", ", ".join(
        f"{c:.1f}" if abs(c) > 1 else "–" for c in constants
    )


def elastic_deck_of_inp(path):
    """The example's, with phosphorus on the second sublattice."""
    deck = (EXAMPLES / "elastic.in").read_text()
    deck = deck.replace("create_box 1", "create_box 2").replace("mass 1", "mass *")
    deck = deck.replace("atoms 1 box", "atoms 1 box" + "".join(f" basis {k} 2" for k in range(5, 9)))
    return f'variable potential index {path}\nvariable element index "In P"\nvariable a index 5.83\n{deck}'


def crystal_properties(path):
    """The lattice constant, the elastic constants and the vacancy energy, each as text or empty."""
    if path.stem in CRYSTALS:
        lattice, a, _ = CRYSTALS[path.stem]
        crystal = {"potential": path, "element": path.stem, "lattice": lattice, "a": a}
        output = "".join(
            run(*lammps_command(EXAMPLES / deck, **crystal), folder=FOLDER).stdout
            for deck in ("elastic.in", "vacancy.in")
        )
    elif path.stem == "InP":
        output = lammps(elastic_deck_of_inp(path), FOLDER).stdout
    else:
        return "", "", ""
    found = dict(re.findall(r"^(\w+) = (\S+)", output, re.MULTILINE))
    return found["a"], ", ".join(found[name] for name in ("C11", "C12", "C44")), found.get("vacancy", "")


def properties(data):
    table("Potential", "KB", "meV/atom", "meV/Å", "a, Å", "C11, C12, C44, GPa", "Vacancy, eV")
    for path in sorted(POTENTIALS.glob("*.mlip")):
        cells = crystal_properties(path)
        _, test = files_of(data, path.stem)
        row(path.stem, path.stat().st_size // 1000, *(f"{error:.2f}" for error in maes(path, test)), *cells)
    for name, per_cell in ("Si", 8), ("Cu", 4), ("Li", 2), ("InP", 8):
        row(f"{name}, DFT in the data", "", "", "", *in_the_data(data, name, per_cell), "")


def first_peak(frames, pair, reach):
    """Of a radial distribution: where, and how high."""
    curves = [get_rdf(atoms, reach, round(reach / 0.05), elements=pair) for atoms in frames]
    mean = np.mean([heights for heights, _ in curves], axis=0)
    return f"{curves[0][1][mean.argmax()]:.2f} Å, {mean.max():.2f}"


def bond_lengths(frames):
    distances = np.mean([atoms.get_all_distances() for atoms in frames], axis=0)
    return distances[np.triu_indices(len(distances), 1)]


def md_runs(data):
    """By potential: the atoms, the time step in ps, and the arguments of the fix."""
    runs = {}
    for name, (lattice, a, kelvin) in CRYSTALS.items():
        runs[name] = (
            ase.build.bulk(name, lattice, a, cubic=True).repeat(2 if name == "Si" else 3),
            0.002,
            f"npt temp {kelvin} {kelvin} 0.1 iso 0 0 2",
        )
    runs["InP"] = (
        ase.build.bulk("InP", "zincblende", 5.83, cubic=True).repeat(2),
        0.002,
        "npt temp 1000 1000 0.1 iso 0 0 2",
    )
    for name, kelvin in ("water", 330), ("aspirin", 500):
        runs[name] = ase.io.read(list(files_of(data, name))[1]), 0.001, f"nvt temp {kelvin} {kelvin} 0.05"
    runs["aspirin"][0].center(15)
    return runs


def run_md(name, atoms, step, ensemble):
    """Returns the thermodynamic output and the frames after the first 10 ps. Hydrogen has deuterium's mass,
    which allows steps of 1 fs and leaves the structure as it is."""
    elements = sorted(set(atoms.symbols))
    ase.io.write(FOLDER / "atoms.data", atoms, "lammps-data", specorder=elements, masses=True)
    script = f"""units metal
read_data atoms.data
{ours(POTENTIALS / f"{name}.mlip", " ".join(elements))}
{f"mass {elements.index('H') + 1} 2.014" if "H" in elements else ""}
neighbor 1.0 bin
timestep {step}
velocity all create {ensemble.split()[2]} 1 rot yes
fix md all {ensemble}
compute moved all msd com yes
thermo_style custom step temp density c_moved[4]
thermo 1000
dump frames all custom {round(0.5 / step)} md.dump id type xu yu zu
run {round(100 / step)}"""
    found = thermo(lammps(script, FOLDER, timeout=None).stdout)
    return found, ase.io.read(FOLDER / "md.dump", "20:", format="lammps-dump-text", specorder=elements)


def outcome(data, name, found, frames):
    if name not in ("water", "aspirin"):
        density, moved = found["Density"][-20:].mean(), found["c_moved[4]"][-1]
        return f"{density:.2f} g/cm³, mean square displacement {moved:.1f} Å²"
    _, test = files_of(data, name)
    reference = ase.io.read(test, ":")
    if name == "water":
        mine, theirs = (first_peak(each, (8, 8), 5) for each in (frames, reference))
        return f"first O-O peak {mine}; in the DFT frames {theirs}"
    mine, theirs = map(bond_lengths, (frames, reference))
    is_bond = theirs < 1.7
    return f"mean bond lengths within {np.abs(mine - theirs)[is_bond].max():.3f} Å of the DFT frames'"


def stability(data):
    table("100 ps", "Conditions", "Shortest distance, Å", "At the end")
    for name, (atoms, step, ensemble) in md_runs(data).items():
        found, frames = run_md(name, atoms, step, ensemble)
        shortest = min(ase.neighborlist.neighbor_list("d", frame, 3.2).min() for frame in frames)
        fix, _, kelvin, *_ = ensemble.split()
        conditions = f"{len(atoms)} atoms, {fix.upper()}, {kelvin} K"
        row(name, conditions, f"{shortest:.2f}", outcome(data, name, found, frames))


SECTIONS = [properties, stability]
