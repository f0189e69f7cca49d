"""pair_style mlip in the real LAMMPS, against mlip-eval on the same atoms."""

import ase.io
import numpy as np
import pytest
from ase import Atoms
from decks import ELEMENTS, with_shifted_reference
from support import (
    BAR,
    OBSERVE,
    drift,
    lammps,
    predict,
    snapshot,
    thermo,
)


def in_corner(atoms):
    atoms.set_cell([40, 40, 40])
    atoms.translate([2, 2, 2])
    return atoms


# ---- Domain decomposition ----


@pytest.mark.parametrize("ranks, threads", [(1, 1), (1, 2), (2, 1), (3, 1), (8, 1)])
def test_any_ranks_and_threads(deck, crystal, ranks, threads):
    deck.run(crystal * (2, 2, 1), ranks=ranks, threads=threads)
    assert np.abs(deck.check().get_forces()).max() > 1


def test_subdomains_thinner_than_the_cutoff(deck, crystal):
    deck.run(crystal, before="processors 8 1 1", ranks=8)
    deck.check()


def test_ranks_without_atoms(deck, crystal):
    per_atom = "compute s all stress/atom NULL virial\ndump d all custom 1 s.dump c_s[1]\n"
    deck.run(in_corner(crystal), per_atom + "fix md all nve\nrun 5", before="processors 3 1 1", ranks=3)
    deck.check()


def test_tiled_with_balance(deck, crystal):
    commands = "comm_style tiled\nbalance 1.0 rcb\nfix b all balance 10 1.0 rcb\nfix md all nve\nrun 45"
    deck.run(in_corner(crystal * (2, 1, 1)), commands, ranks=3)
    deck.check()


@pytest.mark.parametrize("ranks", [1, 2])
@pytest.mark.parametrize("symbols", ["Si", "SiC"])
def test_cell_smaller_than_the_cutoff(deck, symbols, ranks):
    positions = [[0.1, 0.2, 0.3], [1.7, 1.2, 0.9]][: len(Atoms(symbols))]
    atoms = Atoms(symbols, positions, cell=[[3.1, 0, 0], [1.4, 2.7, 0], [1.3, 0.8, 2.4]], pbc=True)
    deck.run(atoms, ranks=ranks)
    deck.check()


def test_newton_off(deck, crystal):
    deck.run(crystal, before="newton off", ranks=2)
    deck.check()


def test_energy_is_summed_in_float64(deck, crystal):
    deck.run(crystal)
    small = deck.last().get_potential_energy()
    deck.run(crystal * (8, 8, 8), ranks=2)
    # A float32 sum of this size moves in steps of 0.03 eV.
    assert deck.last().get_potential_energy() == pytest.approx(512 * small, abs=5e-3)


# ---- Atoms that come and go ----


@pytest.mark.parametrize("ranks", [1, 2])
def test_atoms_cross_boundaries_and_are_sorted(deck, crystal, ranks):
    commands = """
atom_modify sort 5 2.0
velocity all create 600 1 loop geom
velocity all set 12 -7 5 sum yes
timestep 0.0005
fix md all nve
thermo 10
run 4000
"""
    table = thermo(deck.run(crystal, commands, ranks=ranks).stdout)
    deck.check()
    assert np.ptp(table["TotEng"]) / len(crystal) < 2e-4
    assert abs(drift(table, len(crystal))) < 5e-6


def test_atoms_are_deposited_and_deleted(deck, crystal):
    crystal.set_cell([crystal.cell[0], crystal.cell[1], [0, 0, 30]])
    commands = """
region sky block 2 6 2 6 12 16
region ground block INF INF INF INF 2 5
fix rain all deposit 6 2 7 1 region sky near 1.8 vz -5 -5
fix loss all evaporate 11 1 ground 1
fix md all nve
thermo 1
run 45
"""
    table = thermo(deck.run(crystal, commands, ranks=2).stdout)
    assert {-1, 1} <= set(np.diff(table["Atoms"]))
    deck.check()
    deck.run(crystal, "run 0\ngroup gone id 3:20\ndelete_atoms group gone\nrun 0", ranks=2)
    assert len(deck.check()) == len(crystal) - 18


def test_types_change_between_builds(deck, crystal):
    deck.run(crystal, "fix swap all atom/swap 1 5 1 1e6 types 1 2 ke no\nrun 5", ranks=2)
    assert list(deck.check().symbols) != list(crystal.symbols)


def test_an_atom_excluded_from_all_is_gone(deck, crystal):
    deck.run(crystal, "group gone id 1\nneigh_modify exclude group gone all\nrun 0", ranks=2)
    found = deck.last()
    expected = predict(deck.potential, [found[1:]], deck.folder)[0]
    assert found.get_potential_energy() == pytest.approx(expected.get_potential_energy(), abs=1e-4)


# ---- Boxes ----


def test_npt(deck, crystal):
    deck.run(
        crystal, "velocity all create 500 1\nfix md all npt temp 500 500 0.1 tri 0 0 0.3\nrun 200", ranks=2
    )
    assert np.abs(deck.check().cell - crystal.cell.array).max() > 0.01


def test_box_relax(deck, crystal):
    before = predict(deck.potential, [crystal], deck.folder)[0].get_stress()
    deck.run(crystal, "fix cell all box/relax tri 0\n" + "minimize 0 1e-3 200 2000\n" * 3, ranks=2)
    assert np.abs(deck.check().get_stress()).max() < 0.01 * np.abs(before).max()


def test_shrink_wrapped_slab(deck, crystal):
    crystal.set_cell([crystal.cell[0], crystal.cell[1], [0, 0, crystal.cell[2, 2]]])
    crystal.wrap()
    crystal.pbc = [True, True, False]
    deck.run(crystal, "fix md all nve\nrun 50", before="processors 1 1 2", ranks=2)
    assert list(deck.check().pbc) == [True, True, False]


# ---- pair_coeff ----


@pytest.mark.parametrize("elements", ["C Si", "Si Si", "C C", "si c"])
def test_any_order_subset_or_repetition_of_elements(deck, crystal, elements):
    if elements == "C Si":  # swap the types too, so that the crystal stays like the data
        crystal.numbers = np.where(crystal.numbers == 6, 14, 6)
    deck.run(crystal, pair="pair_style mlip\npair_coeff * * {0} " + elements)
    deck.check(elements.title().split())


def test_null_leaves_a_type_to_another_style(deck, crystal):
    pair = "pair_style hybrid mlip zero 9\npair_coeff * * mlip {0} NULL C\npair_coeff 1 * zero"
    deck.run(crystal, pair=pair, ranks=2)
    found = deck.last()
    carbon = found.symbols == "C"
    expected = predict(deck.potential, [found[carbon]], deck.folder)[0]
    assert found.get_potential_energy() == pytest.approx(expected.get_potential_energy(), abs=1e-4)
    np.testing.assert_allclose(found.get_forces()[carbon], expected.get_forces(), atol=1e-4)
    assert not found.get_forces()[~carbon].any()


def test_two_scaled_instances_beside_a_long_list(deck, crystal):
    pair = """pair_style hybrid/scaled 0.25 mlip 0.75 mlip 1 zero 10 full
pair_coeff * * mlip 1 {0} Si C
pair_coeff * * mlip 2 {0} Si C
pair_coeff * * zero
pair_modify neigh/trim no"""
    deck.run(crystal, pair=pair, ranks=2)
    deck.check()


# ---- The rest of LAMMPS ----


def test_units_real(deck, crystal):
    deck.run(crystal)
    metal = deck.last()
    deck.run(crystal, units="real")
    real, kcal = deck.last(), 23.060548
    assert real.get_potential_energy() == pytest.approx(kcal * metal.get_potential_energy(), rel=1e-7)
    np.testing.assert_allclose(real.get_forces(), kcal * metal.get_forces(), atol=1e-5)
    np.testing.assert_allclose(1.01325 * real.get_stress(), metal.get_stress(), rtol=1e-5)  # atm to bar


@pytest.mark.parametrize("precision", ["float32", "float64"])
def test_per_atom_values(deck, crystal, precision):
    commands = """
compute e all pe/atom
compute s all stress/atom NULL virial
dump d all custom 1 each.dump c_e c_s[*]
dump_modify d sort id format float %.12g
run 0
"""
    deck.run(
        crystal, commands, pair=f"pair_style mlip precision {precision}\npair_coeff * * {{0}} Si C", ranks=3
    )
    each, whole = np.loadtxt(deck.folder / "each.dump", skiprows=9), deck.last()
    expected = predict(deck.potential, [whole], deck.folder)[0].get_potential_energies()
    np.testing.assert_allclose(each[:, 0], expected, atol=1e-5)
    stress = BAR * each[:, [1, 2, 3, 6, 5, 4]].sum(axis=0) / whole.get_volume()
    np.testing.assert_allclose(stress, whole.get_stress(), atol=1e-8)


def test_rerun(deck, crystal):
    commands = (
        "fix md all nve\ndump d all custom 20 md.dump id x y z\n"
        "dump_modify d format float %.15g\nthermo 20\nrun 60"
    )
    first = thermo(deck.run(crystal, commands).stdout)
    again = thermo(deck.run(crystal, "thermo 20\nrerun md.dump dump x y z", ranks=2).stdout)
    np.testing.assert_allclose(again["PotEng"], first["PotEng"], atol=1e-4, rtol=0)


def test_a_shift_of_reference_energy_and_chemical_potential_changes_no_gcmc_move(deck, crystal):
    crystal.set_cell([crystal.cell[0], crystal.cell[1], [0, 0, 20]])
    original, counts = deck.potential, []
    for shift, mu in (0, -5), (100, 95), (0, 95):
        deck.potential = with_shifted_reference(original, "C", shift, deck.folder / "shifted.mlip")
        commands = (
            f"group carbon type 2\nfix mc carbon gcmc 1 20 5 2 7 6000 {mu} 0.3 full_energy "
            "overlap_cutoff 1.2\nthermo 1\nrun 6"
        )
        counts.append(thermo(deck.run(crystal, commands, ranks=2).stdout)["Atoms"].tolist())
    assert counts[0] == counts[1] != counts[2]
    assert len(set(counts[0])) > 1


def test_excluded_types_do_not_see_each_other(deck, crystal):
    deck.run(crystal, "neigh_modify exclude type 1 2\nrun 0", ranks=2)
    found = deck.last()
    parts = predict(deck.potential, [found[found.symbols == symbol] for symbol in ELEMENTS], deck.folder)
    assert found.get_potential_energy() == pytest.approx(
        sum(part.get_potential_energy() for part in parts), abs=1e-4
    )


def test_restart_after_clear(deck, crystal):
    again = f"plugin load mlipplugin.so\npair_style mlip\npair_coeff * * {deck.potential} Si C"
    commands = (
        f"fix md all nve\nrun 10\nwrite_restart saved\nclear\nread_restart saved\n{again}{OBSERVE}run 0"
    )
    deck.run(crystal, commands, threads=2)
    deck.check()


def test_bonded_neighbours(deck, crystal):
    ase.io.write(
        deck.folder / "b.data", crystal, "lammps-data", specorder=ELEMENTS, masses=True, atom_style="full"
    )
    script = f"""plugin load mlipplugin.so
units metal
atom_style full
read_data b.data extra/bond/types 1 extra/bond/per/atom 4 extra/special/per/atom 8
bond_style zero
bond_coeff 1
create_bonds single/bond 1 1 5
pair_style mlip
pair_coeff * * {deck.potential} Si C
{OBSERVE}"""
    assert "special_bonds lj/coul 1e-100" in lammps(script + "run 0", deck.folder, 2, check=False).stdout
    lammps(script + "special_bonds lj/coul 1e-100 1e-100 1e-100\nrun 0" + snapshot("last"), deck.folder, 2)
    deck.check()

    charged = f"""special_bonds lj/coul 1e-100 1e-100 1e-100
set type 1 charge 0.1
set type 2 charge -0.1
pair_style hybrid/overlay mlip coul/long 6
pair_coeff * * mlip {deck.potential} Si C
pair_coeff * * coul/long
kspace_style pppm 1e-4
compute ours all pair mlip
thermo_style custom step pe c_ours elong
thermo_modify format float %.12g
run 0"""
    table = thermo(lammps(script + charged, deck.folder, 2).stdout)
    assert table["c_ours"][0] == pytest.approx(deck.last().get_potential_energy(), abs=1e-4)
    assert abs(table["E_long"][0]) > 0.1


# ---- Bad input ----


@pytest.mark.parametrize(
    "pair, words",
    [
        ("pair_style mlip\npair_coeff * * {0} Si Ge", 'no element "Ge", given for type 2; use one of C Si'),
        ("pair_style mlip\npair_coeff * * {0} Si", "2 elements, one for each atom type"),
        ("pair_style mlip\npair_coeff * * {0} Si NULL", "type 2 is NULL"),
        ("pair_style mlip\npair_coeff * * absent.mlip Si C", "absent.mlip: cannot open it"),
        ("pair_style mlip\npair_coeff * * short.mlip Si C", "short.mlip: truncated"),
        ("pair_style mlip device tpu\npair_coeff * * {0} Si C", "use auto, cpu or cuda"),
        ("pair_style mlip\npair_coeff * * newer.mlip Si C", "upgrade mlip"),
        ("pair_style mlip charge 1\npair_coeff * * {0} Si C", "another total charge"),
        ("pair_style mlip committee all", "write first or mean"),
        ("pair_style mlip precision double", "write auto, float32 or float64"),
        ("pair_style mlip mlip.ini", "moment tensor"),
        ("pair_style mlip {0}", "give the potential to pair_coeff"),
    ],
)
def test_bad_commands_stop_every_rank_with_one_message(deck, crystal, pair, words):
    (deck.folder / "short.mlip").write_bytes(deck.potential.read_bytes()[:-100])
    (deck.folder / "newer.mlip").write_bytes(
        deck.potential.read_bytes().replace(b'version":"2', b'version":"9')
    )
    assert words in deck.fails(crystal, pair=pair, ranks=2)


def test_other_units_are_refused(deck, crystal):
    assert "use units metal or real" in deck.fails(crystal, units="lj")


def test_atoms_on_one_spot_are_named(deck, crystal):
    crystal.positions[40] = crystal.positions[6]
    message = deck.fails(crystal)
    assert (
        "atoms 7 and 41 are on the same spot" in message or "atoms 41 and 7 are on the same spot" in message
    )
