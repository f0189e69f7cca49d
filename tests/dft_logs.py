"""Writes the parts of DFT codes' outputs that hold a run's steps, in each code's own units and signs."""

from typing import NamedTuple

import numpy as np
from ase import Atoms
from ase.units import Bohr, GPa, Hartree, Rydberg


class Step(NamedTuple):
    atoms: Atoms
    energy: float  # the free energy, with any dispersion correction
    forces: np.ndarray
    stress: np.ndarray
    converged: bool


def steps_of(symbols, seed):
    """Four, of which the second has not converged, in a cell that is sheared and left-handed."""
    random = np.random.default_rng(seed)
    cell = np.round(np.diag([5.0, 6, -7]) + random.normal(0, 0.3, (3, 3)), 3)
    steps = []
    for k in range(4):
        atoms = Atoms(symbols, random.uniform(0, 4, (3, 3)), cell=cell, pbc=True)
        stress = random.normal(0, 0.01, (3, 3))
        steps.append(
            Step(atoms, random.uniform(-30, -20), random.normal(0, 1, (3, 3)), stress + stress.T, k != 1)
        )
    return steps


def lines(form, *columns):
    """A line for each row. The form may use its number from 1, and then the columns."""
    return "".join(
        form.format(k + 1, *(spelled(value) for value in row)) + "\n"
        for k, row in enumerate(zip(*columns, strict=True))
    )


def spelled(value):
    return " ".join(f"{number:15.9f}" for number in value) if np.ndim(value) else value


def vasp_six(stress):
    return -10 / GPa * stress[[0, 1, 2, 0, 1, 2], [0, 1, 2, 1, 2, 0]]


# Every run has a charge of +1, and where its code can say so, a multiplicity of 2 and a fixed first atom.


def outcar(steps):
    text = " vasp.6.4.2 20Jul23 (build Jan 1 2024) complex\n"
    text += lines(" POTCAR:    PAW_PBE {1}_sv 05Jan2001", steps[0].atoms.symbols)
    text += (
        "   ions per type =   1   1   1\n   NELM   =     60;   NELMIN=  2\n   ZVAL   =   4.00  4.00  4.00\n"
    )
    text += "   NELECT =      11.0000\n   NUPDOWN=       1.0000\n"
    for k, (atoms, energy, forces, stress, converged) in enumerate(steps):
        text += f"--- Iteration {k + 1}(   1) ---\n  free energy    TOTEN  = 9.0 eV\n"
        text += (
            f"--- Iteration {k + 1}( {12 if converged else 60}) ---\n  in kB {spelled(vasp_six(stress))}\n"
        )
        text += "   direct lattice vectors\n" + lines("{1} 0.1 0.1 0.1", atoms.cell)
        text += " POSITION     TOTAL-FORCE (eV/Angst)\n ---\n" + lines("{1} {2}", atoms.positions, forces)
        text += f" ---\n  free  energy   TOTEN  = {energy:.8f} eV\n  energy(sigma->0) = {energy + 1:.8f}\n"
    return text


def vasprun(steps):
    def array(name, rows):
        return f'<varray name="{name}">\n' + lines("<v>{1}</v>", rows) + "</varray>\n"

    symbols = steps[0].atoms.symbols
    text = '<?xml version="1.0"?>\n<modeling>\n<parameters><i name="NELM">3</i><i name="NELECT">11.0</i>'
    text += '<i name="NUPDOWN">1.0</i><i name="PSTRESS">100.0</i><i name="NELM">1</i></parameters>\n'
    text += '<atominfo><array name="atoms"><set>' + lines("<rc><c>{1} </c><c>{0}</c></rc>", symbols)
    text += '</set></array><array name="atomtypes"><set>' + lines(
        "<rc><c>1</c><c>{1}</c><c>1</c><c>4</c></rc>", symbols
    )
    text += "</set></array></atominfo>\n" + array("selective", ["F F F", "T T T", "T T T"])
    for atoms, energy, forces, stress, converged in steps:
        text += "<calculation>" + "<scstep/>" * (2 if converged else 3)
        text += f"<structure><crystal>{array('basis', atoms.cell)}</crystal>"
        text += array("positions", atoms.get_scaled_positions(wrap=False)) + "</structure>"
        text += array("forces", forces) + array("stress", -10 / GPa * stress)
        enthalpy = energy + 10 * GPa * atoms.get_volume()
        text += f'<energy><i name="e_fr_energy">{enthalpy}</i></energy></calculation>\n'
    return text + "</modeling>\n"


def ml_ab(steps):
    text = " 1.0 Version\n***\n The number of configurations\n---\n 3\n"
    for k, (atoms, energy, forces, stress, _) in enumerate(step for step in steps if step.converged):
        text += f"***\n Configuration num. {k + 1}\n===\n Atom types and atom numbers\n---\n"
        text += lines(" {1} 1", atoms.symbols) + "===\n CTIFOR\n---\n 2.0E-003\n"
        text += "===\n Primitive lattice vectors (ang.)\n---\n" + lines("{1}", atoms.cell)
        text += "===\n Atomic positions (ang.)\n---\n" + lines("{1}", atoms.positions)
        text += f"===\n Total energy (eV)\n---\n {energy:.9f}\n===\n Forces (eV ang.^-1)\n---\n" + lines(
            "{1}", forces
        )
        text += f"===\n Stress (kbar)\n---\n XX YY ZZ\n---\n{spelled(vasp_six(stress)[:3])}\n"
        text += f"---\n XY YZ ZX\n---\n{spelled(vasp_six(stress)[3:])}\n"
    return text


def espresso(steps):
    """With scf_must_converge off, so that only the accuracy shows a failure."""
    first = steps[0].atoms
    kinds = [f"{symbol}1" for symbol in first.symbols]
    text = " Program PWSCF v.7.3 starts\n number of atoms/cell = 3\n number of atomic types = 3\n"
    text += " number of electrons = 11.00 (up: 6.00, down: 5.00)\n scf convergence threshold = 1.0E-06\n"
    text += " celldm(1)= 1.000000 celldm(2)= 0.000000\n crystal axes: (cart. coord. in units of alat)\n"
    text += lines(" a({0}) = ( {1} )", first.cell / Bohr) + " atomic species   valence    mass\n"
    text += lines(" {1} 4.00 1.0 X( 1.00)", kinds) + "\n site n.     atom      positions (alat units)\n"
    text += lines(" {0} {1} tau( {0}) = ( {2} )", kinds, first.positions / Bohr)
    for k, (atoms, energy, forces, stress, converged) in enumerate(steps):
        if k:
            text += "ATOMIC_POSITIONS (angstrom)\n" + lines(
                "{1} {2} {3}", kinds, atoms.positions, ["0 0 0", "", ""]
            )
        text += "\n Self-consistent Calculation\n iteration #  1\n"
        text += f"!    total energy = {energy / Rydberg:.9f} Ry\n"
        text += f" estimated scf accuracy < {1e-7 if converged else 1e-3:.8f} Ry\n"
        text += " convergence has been achieved\n"
        text += " Forces acting on atoms (cartesian axes, Ry/au):\n\n"
        text += lines(" atom {0} type {0} force = {1}", forces * Bohr / Rydberg)
        text += (
            "\n total   stress  (Ry/bohr**3)\n" + lines("{1} 1.0 1.0 1.0", -stress * Bohr**3 / Rydberg) + "\n"
        )
    return text


def cp2k(steps):
    """The layout of version 2025. The positions of later steps are in cp2k_trajectory."""
    first = steps[0].atoms
    text = " ** PROGRAM STARTED AT 2025\n CP2K| version string: 2025.1\n GLOBAL| Run type MD\n"
    text += lines(" CELL| Vector {1} [angstrom]: {2}", "abc", first.cell)
    text += " DFT| Multiplicity 2\n DFT| Charge 1\n Atom Kind Element X Y Z Z(eff) Mass\n"
    text += lines(" {0} {0} {1} {2} {3} 4.0 1.0", first.symbols, first.numbers, first.positions)
    for _, energy, forces, stress, converged in steps:
        text += f"\n SCF WAVEFUNCTION OPTIMIZATION\n *** SCF run {'' if converged else 'NOT '}converged ***\n"
        text += f" ENERGY| Total FORCE_EVAL ( QS ) energy [hartree] {energy / Hartree:.15f}\n"
        text += " FORCES| Atomic forces [hartree/bohr]\n" + lines(
            " FORCES| {0} {1} 1.0", forces * Bohr / Hartree
        )
        text += "\n STRESS| Analytical stress tensor [bar]\n STRESS| x y z\n"
        text += lines(" STRESS| {1} {2}", "xyz", -1e4 / GPa * stress)
    return text


def cp2k_trajectory(steps):
    return "".join(
        f"3\n i = {k}, time = 0.0, E = {step.energy / Hartree:.10f}\n"
        + lines("{1}1 {2}", step.atoms.symbols, step.atoms.positions)
        for k, step in enumerate(steps)
    )


def castep(steps):
    text = " | Welcome to Academic Release CASTEP version 23.1 |\n net charge of system : 1.000\n"
    text += " Real Lattice(A)  Reciprocal Lattice(1/A)\n" + lines("{1} 0.1 0.1 0.1", steps[0].atoms.cell)
    for atoms, energy, forces, stress, converged in steps:
        text += "\n x  Element  Atom  Fractional coordinates of atoms  x\n"
        text += (
            lines(" x {1} 1 {2} x", atoms.symbols, atoms.get_scaled_positions(wrap=False))
            + " 1 -1.0 <-- SCF\n"
        )
        if not converged:
            text += "*Warning* max. SCF cycles performed but system has not reached the groundstate.\n"
        text += f"Final energy, E = {energy + 2:.9f} eV\nFinal free energy (E-TS) = {energy + 1:.9f} eV\n"
        text += (
            f"Dispersion corrected final free energy* (Ecor-TS) = {energy:.9f} eV\n ****** Forces ******\n"
        )
        marks = ["(cons'd)", "", ""]
        text += "".join(
            f" * {symbol} 1 " + " ".join(f"{f:.9f}{mark}" for f in force) + " *\n"
            for symbol, force, mark in zip(atoms.symbols, forces, marks, strict=True)
        )
        text += " ***** Stress Tensor *****\n" + lines(" * {1} {2} *", "xyz", stress / GPa)
    return text


def aims(steps):
    first = steps[0].atoms
    text = "  Invoking FHI-aims ...\n  | Number of atoms   :   3\n  | Number of spin channels : 1\n"
    text += "  Charged system requested: Charge =   0.100000E+01.\n"
    text += "  Found relaxation constraint for atom     1: All coordinates fixed.\n"
    text += "  Input geometry:\n  | Unit cell:\n"
    text += lines("  | {1}", first.cell) + "  | Atomic structure:\n  |  Atom x [A] y [A] z [A]\n"
    text += lines("  | {0}: Species {1} {2}", first.symbols, first.positions)
    text += "  The structure contains 3 atoms,  and a total of 11.000 electrons.\n"
    text += "  | Number of Kohn-Sham states (occupied + empty):  9\n"
    text += "  Complete information for previous time-step:\n"
    for k, (atoms, energy, forces, _, converged) in enumerate(steps):
        text += f"  Begin self-consistency loop: {'Re-initialization' if k else 'Initialization'}.\n\n"
        text += "  Begin self-consistency iteration #    1\n"
        text += "  Convergence:    q app. |  density  | eigen (eV) | Etot (eV)\n\n"
        text += (
            "  Self-consistency cycle converged.\n"
            if converged
            else "  SELF-CONSISTENCY CYCLE DID NOT CONVERGE\n"
        )
        text += f"  | Electronic free energy        :   {energy:.12E} eV\n  Total atomic forces [eV/Ang]:\n"
        text += lines("  | {0} {1}", forces) + "\n  " + ("Final atomic" if k == len(steps) - 1 else "Atomic")
        text += " structure (and velocities) as used in the preceding time step:\n"
        text += lines("  lattice_vector   {1}", atoms.cell) + lines(
            "  atom   {1} {2}", atoms.positions, atoms.symbols
        )
    return text


def gaussian(steps):
    text = " Entering Gaussian System, Link 0=g16\n Charge =  1 Multiplicity = 2\n"
    for atoms, energy, forces, _, converged in steps:
        text += " Input orientation:\n ---\n" + lines(" {0} {1} 0 {2}", atoms.numbers, atoms.positions)
        text += " Standard orientation:\n ---\n" + lines(
            " {0} {1} 0 {2}", atoms.numbers, atoms.positions[:, ::-1]
        )
        text += " >>>>>>>>>> Convergence criterion not met.\n" * (not converged)
        text += f" SCF Done:  E(UHF) =  {energy / Hartree + 1:.9f}     A.U. after 9 cycles\n"
        text += f" E2 =    -0.1D+01 EUMP2 =    {energy / Hartree:.12E}\n".replace("E-", "D-").replace(
            "E+", "D+"
        )
        text += " Center Atomic Forces (Hartrees/Bohr)\n ---\n"
        text += lines(" {0} {1} {2}", atoms.numbers, forces * Bohr / Hartree) + " ---\n"
    return text + " Normal termination of Gaussian 16\n"


def orca(steps):
    text = "  * O   R   C   A *\n"
    for atoms, energy, forces, _, converged in steps:
        text += "CARTESIAN COORDINATES (ANGSTROEM)\n---\n" + lines(
            "  {1} {2}", atoms.symbols, atoms.positions
        )
        text += "\n Total Charge  Charge  ....  1\n Multiplicity  Mult  ....  2\n"
        text += f"FINAL SINGLE POINT ENERGY {energy / Hartree:.12f}"
        text += f" {'' if converged else '(SCF not fully converged!)'}\n"
        text += (
            "CARTESIAN GRADIENT\n---\n\n"
            + lines(" {0} {1} : {2}", atoms.symbols, -forces * Bohr / Hartree)
            + "\n"
        )
    return text


def gpaw(steps):
    text = "\n  ___ ___ ___ _ _ _\n  Total Charge:  1.000000\n\n"
    for atoms, energy, forces, stress, converged in steps:
        text += (
            "Positions:\n"
            + lines(" {0} {1} {2}", atoms.symbols, atoms.positions)
            + "\nUnit cell:\n periodic x y z\n"
        )
        text += lines("  {0}. axis: yes {1} 32 0.2", atoms.cell) + "\n"
        if not converged:
            text += "Did not converge!\n"
            continue
        text += f"Energy contributions relative to reference atoms:\n\nFree energy: {energy:.9f}\n"
        text += f"Extrapolated: {energy + 1:.9f}\n\nForces in eV/Ang:\n" + lines(
            " {0} {1} {2}", atoms.symbols, forces
        )
        text += "\nStress tensor:\n" + lines("{1}", stress) + "\n"
    return text


def siesta(steps):
    first = steps[0].atoms
    text = " *  WELCOME TO SIESTA  *\n" + lines(
        " Species number: {0} Label: X Atomic number: {1}", first.numbers
    )
    text += "siesta: Atomic coordinates (Bohr) and species\n" + lines(
        "siesta: {1} {0} {0}", first.positions / Bohr
    )
    text += "\nredata: Net charge of the system = 1.0000 |e|\n"
    for k, (atoms, energy, forces, stress, converged) in enumerate(steps):
        text += f"   Begin MD step = {k}\noutcoor: Atomic coordinates (fractional):\n"
        text += lines("{1} {0} {0} X", atoms.get_scaled_positions(wrap=False))
        text += "\noutcell: Unit cell vectors (Ang):\n" + lines("{1}", atoms.cell)
        text += f"\n   scf: 9 {spelled([0, energy + 1, energy, 0, 0])}\n" + "SCF_NOT_CONV: no\n" * (
            not converged
        )
        text += f"siesta: E_KS(eV) = {energy + 1:.9f}\nsiesta: Atomic forces (eV/Ang):\n" + lines(
            " {0} {1}", forces
        )
        text += "\nsiesta: Stress tensor (static) (eV/Ang**3):\n" + lines("{1}", stress) + "\n"
    return text


def qbox(steps, commands="", last_changes=(1e-8, 1e-3)):
    """MD, in which a step's loop follows the atoms of the step before.

    The loop's energy ends on the first of `last_changes` if it converges, and else on the second.
    """

    def loop(step):
        change = last_changes[not step.converged]
        energies = step.energy / Hartree + np.array([0.1, 2 * change, change, 0])
        return lines("  <etotal_int> {1} </etotal_int>", energies)

    def tensor(unit, name, values):
        pairs = [("xx", 0, 0), ("yy", 1, 1), ("zz", 2, 2), ("xy", 0, 1), ("yz", 1, 2), ("xz", 0, 2)]
        six = "".join(f"<{name}_{axes}> {values[a, b]:.8f} </{name}_{axes}>\n" for axes, a, b in pairs)
        return f'<stress_tensor unit="{unit}">\n{six}</stress_tensor>\n'

    atoms = steps[0].atoms
    text = '<fpmd:simulation xmlns:fpmd="fpmd-1.0">\n<release> 1.76 </release>\n'
    text += lines(
        '<species name="kind{0}">\n<atomic_number>{1}</atomic_number>\n</species>', map(str, atoms.numbers)
    )
    text += f"[qbox] <cmd>set net_charge 1</cmd>\n{commands}\n[qbox] <cmd>run 4 4</cmd>\n"
    for k, step in enumerate(steps):
        text += f'<iteration count="{k + 1}">\n' + ("" if k else loop(step))
        text += f"<etotal> {step.energy / Hartree:.8f} </etotal>\n"
        text += tensor("atomic_units", "sigma_eks", -step.stress * Bohr**3 / Hartree)
        text += "<atomset>\n<unit_cell\n" + lines('{1}="{2}"', "abc", step.atoms.cell / Bohr) + "/>\n"
        text += lines(
            '<atom name="A{0}" species="kind{0}">\n<position> {1} </position>\n<force> {2} </force>\n</atom>',
            step.atoms.positions / Bohr,
            step.forces * Bohr / Hartree,
        )
        text += "</atomset>\n" + tensor("GPa", "sigma_eks", -step.stress / GPa)
        text += "".join(map(loop, steps[k + 1 : k + 2])) + "</iteration>\n"
    return text


def abinit(steps):
    text = ".Version 9.10.3 of ABINIT\n echo values of preprocessed input variables\n  cellcharge 1.0E+00\n"
    text += f"  typat 1 2\n   3\n  znucl {spelled(steps[0].atoms.numbers)}\n"
    for k, (atoms, energy, forces, stress, converged) in enumerate(steps):
        text += f"== DATASET {k + 1} ==\n" + lines(" R({0})= {1}  G({0})= 0.1 0.1 0.1", atoms.cell / Bohr)
        text += "  iter   Etot(hartree)\n" + " nstep= 30 was not enough SCF cycles to converge;\n" * (
            not converged
        )
        text += " ----iterations are completed or convergence reached----\n"
        text += " cartesian coordinates (angstrom) at end:\n"
        text += (
            lines(" {0} {1}", atoms.positions)
            + " cartesian forces (eV/Angstrom) at end:\n"
            + lines(" {0} {1}", forces)
        )
        text += f"total_energy        : {energy / Hartree:.12E}\n"
        text += " Cartesian components of stress tensor (hartree/bohr^3)\n"
        for a, (b, c) in enumerate([(2, 1), (2, 0), (1, 0)]):
            pair = stress[[a, b], [a, c]] * Bohr**3 / Hartree
            text += f"  sigma({a + 1} {a + 1})= {pair[0]:.9E}  sigma({b + 1} {c + 1})= {pair[1]:.9E}\n"
    return text
