"""The MD of mlip-learn, against statistical mechanics, and the cells that it starts from."""

from copy import deepcopy

import numpy as np
import pytest
from ase import Atoms, units
from ase.build import bulk, fcc111, molecule
from mlip_native.learn.dynamics import LARGEST_VOLUME, Walkers
from mlip_native.learn.explore import Candidate, Exploration, contacts_of
from mlip_native.learn.picking import pick
from mlip_native.learn.structures import checked_supercell, nearest_distances, rattled, start_of
from mlip_native.potential import Context, Potential
from support import POTENTIALS


def walkers_of(potential, atoms, kelvin, count, fixed_cell=False, swaps=None):
    start = start_of(atoms, fixed_cell, swaps)
    context = Context(potential, device="cpu", threads=1)
    return Walkers(context, start, [atoms] * count, np.full(count, kelvin), np.random.default_rng(1))


def mean_over_md(walkers, steps, measure):
    """It leaves out the first third."""
    values = []
    for _ in range(steps):
        walkers.step()
        values.append(measure(walkers).mean())
    return np.mean(values[steps // 3 :])


def volumes(walkers):
    return np.linalg.det(walkers.cells)


def constant_weights(value):
    """A tiny potential for copper. With zeros, its atoms are an ideal gas."""
    settings = {"r_max": 2.6, "layers": 1, "channels": 4, "zbl": False}
    potential = Potential.create("schnet", settings, [29])
    potential.set_values({name: np.full(shape, value) for name, shape in potential.shapes.items()}, 0)
    return potential


@pytest.fixture(scope="module")
def copper():
    return Potential.load(POTENTIALS / "Cu.mlip")


def test_a_cold_crystal_has_half_of_kt_in_each_mode(copper):
    walkers = walkers_of(copper, bulk("Cu", a=3.63, cubic=True), 50, count=16, fixed_cell=True)
    at_rest = walkers.energies[0]
    modes = 3 * (4 - 1)
    energy = mean_over_md(walkers, 600, lambda walkers: walkers.energies) - at_rest
    assert energy == pytest.approx(modes * units.kB * 50 / 2, rel=0.08)


def test_a_crystal_takes_the_pressure_in_every_direction(copper):
    atoms = bulk("Cu", a=3.63, cubic=True)
    atoms.set_cell(atoms.cell.array @ [[1.02, 0.01, 0], [0, 1, 0], [0, 0, 0.99]], scale_atoms=True)
    walkers = walkers_of(copper, atoms, 10, count=8)
    walkers.pressure = 5 * units.GPa
    for _ in range(300):
        walkers.step()
    stresses = [walkers.step() or walkers.virials / volumes(walkers)[:, None] for _ in range(200)]
    assert np.mean(stresses, axis=(0, 1)) / units.GPa == pytest.approx([5, 5, 5, 0, 0, 0], abs=0.2)


def test_an_ideal_gas_has_the_volume_of_the_isobaric_ensemble_and_does_not_boil_away():
    atoms = Atoms("Cu2", [[0, 0, 0], [3, 3, 3]], cell=[6, 6, 6], pbc=True)
    walkers = walkers_of(constant_weights(0), atoms, 4000, count=64)
    expected = 0.6 * atoms.cell.volume
    walkers.pressure = (2 + 1) * units.kB * 4000 / expected
    assert mean_over_md(walkers, 1500, volumes) == pytest.approx(expected, rel=0.08)
    walkers.pressure = 0
    largest = LARGEST_VOLUME * atoms.cell.volume  # below which the volume's density is V²
    assert mean_over_md(walkers, 900, volumes) == pytest.approx(3 / 4 * largest, rel=0.08)


def test_swaps_heal_an_antisite_and_make_none():
    atoms = bulk("InP", "zincblende", 5.83, cubic=True)
    potential = Potential.load(POTENTIALS / "InP.mlip")
    perfect = Context(potential, device="cpu").compute([atoms], [])["energy"][0]
    atoms.positions[[0, 1]] = atoms.positions[[1, 0]]
    walkers = walkers_of(potential, atoms, 300, count=2, swaps=[["In", "P"]])
    assert walkers.energies.min() > perfect + 0.5
    for _ in range(150):
        walkers.try_swaps()
    assert walkers.energies == pytest.approx(perfect, abs=1e-3)


def test_a_walker_that_blows_up_leaves_a_sound_frame_and_starts_again(copper):
    walkers = walkers_of(copper, bulk("Cu", a=3.63, cubic=True), 300, count=3)
    for _ in range(60):
        walkers.step()
    walkers.positions[0, 1] = walkers.positions[0, 0] + [1, 0, 0]  # which the wall throws apart
    walkers.step()
    walkers.positions[2, 0] = np.nan  # which the core refuses
    for _ in range(3):
        walkers.step()
    assert sorted(walker for walker, _ in walkers.wrecks) == [0, 2]
    assert all(nearest_distances(atoms).min() > 2.1 for _, atoms in walkers.wrecks)
    assert list(walkers.ages < 5) == [True, False, True]
    assert np.isfinite(walkers.forces).all()


def candidate(name, spread, features, kelvin=300, novelty=0.5, is_wreck=False, contacts=None):
    """A frame of one atom, which carries its features. Its force is 1 eV/Å."""
    atoms = Atoms("Cu", info={"name": name, "features": np.array([features], float)})
    return Candidate(atoms, kelvin, 1, np.array([spread], float), novelty, is_wreck, contacts or {})


def names_picked(candidates, count, labelled=(), tolerance=0):
    known = [each.atoms for each in labelled]
    picked = pick(
        candidates, count, tolerance, known, lambda atoms: atoms.info["features"], np.random.default_rng(1)
    )
    assert len(set(map(id, picked))) == len(picked)
    return [atoms.info["name"] for atoms in picked]


def test_picks_are_uncertain_and_unlike_each_other_and_the_labels():
    kinds = [
        candidate("sure", 0.01, [0, 0, 5]),
        candidate("unsure", 1, [5, 0, 0]),
        candidate("another", 0.5, [0, 5, 0]),
    ]
    candidates = [deepcopy(each) for each in kinds for _ in range(20)]
    assert names_picked(candidates, 2) == ["unsure", "another"]
    assert names_picked(candidates, 1, labelled=kinds[1:2]) == ["another"]
    assert len(names_picked(candidates, 100)) == len(candidates)


def test_a_hot_and_unsure_run_leaves_labels_for_a_cold_one_that_needs_them():
    random = np.random.default_rng(1)
    hot = [candidate("hot", 1, np.eye(21)[random.integers(1, 5)], kelvin=3000) for _ in range(100)]
    cold = [candidate("cold", 0.01, np.eye(21)[0]) for _ in range(100)]
    assert sorted(names_picked(hot + cold, 3)) == ["cold", "hot", "hot"]
    assert names_picked(hot + cold, 3, tolerance=0.05) == ["hot", "hot", "hot"]


def test_blow_ups_and_outliers_come_first_but_take_only_their_share():
    usual = [candidate("usual", 1, axis) for axis in np.eye(40)]
    wrecks = [candidate("wreck", 0.01, -np.ones(40), is_wreck=True) for _ in range(6)]
    outliers = [candidate("outside", 0.01, -np.ones(40), novelty=2) for _ in range(6)]
    assert names_picked(usual + wrecks + outliers, 4) == ["wreck", "wreck", "usual", "usual"]
    assert names_picked(usual + outliers, 4) == ["outside", "usual", "usual", "usual"]


def test_runs_above_the_range_can_leave_the_data_but_do_not_count_in_the_error(copper):
    context = Context(copper, device="cpu", overlaps=True, threads=1)
    exploration = Exploration(context, (100, 30000), (0, 0), 1, np.random.default_rng(1))
    exploration.run(start_of(bulk("Cu", a=3.63, cubic=True).repeat(2), False, None), [])
    hottest, *others = (each for each in exploration.candidates if not each.is_wreck)
    (found,) = exploration.summary()["by_structure"]
    assert hottest.is_outside
    assert found["outside"] == 1 + sum(each.is_outside for each in others)
    assert found["force_spread"] == pytest.approx(np.sqrt(np.mean([each.spreads**2 for each in others])))


def test_a_contact_within_the_wall_is_outside_the_data_and_is_picked_first(copper):
    (shortest,) = np.ravel(copper.settings["shortest"])
    frames = [bulk("Cu", a=3.63, cubic=True).repeat(2) for _ in range(4)]
    frames[0].rattle(0.07)
    for atoms, fraction in zip(frames[1:], [0.98, 0.93, 0.95], strict=True):
        atoms.set_distance(0, 1, fraction * shortest)
    context = Context(copper, device="cpu", overlaps=True)
    context.compute(frames, [])
    spreads = [9, 1, 1, 1]
    candidates = [
        candidate(k, spreads[k], np.eye(4)[k], contacts=each)
        for k, each in enumerate(contacts_of(context, 4))
    ]
    assert [each.is_outside for each in candidates] == [False, False, True, True]
    assert names_picked(candidates, 2) == [2, 0]


@pytest.mark.parametrize(
    "atoms, size, has_free_cell, swapped",
    [
        (bulk("LiF", "rocksalt", 4, cubic=True), 64, True, []),
        (bulk("LiF", "rocksalt", 4), 54, True, []),
        (bulk("NiAl", "cesiumchloride", 2.9), 54, True, [54]),
        (fcc111("Pt", (1, 1, 3), vacuum=6, periodic=True), 48, False, []),
        (molecule("CH3OH"), 6, False, []),
        (molecule("CH3OH", vacuum=5, pbc=True), 6, False, []),
        (Atoms(bulk("Si", cubic=True), info={"charge": 1}), 8, True, []),
    ],
)
def test_a_cell_grows_and_is_free_only_where_it_has_no_vacuum(atoms, size, has_free_cell, swapped):
    start = start_of(checked_supercell(atoms, 48), False, None)
    assert (len(start.atoms), start.has_free_cell) == (size, has_free_cell)
    assert [len(group) for group in start.swap_groups] == swapped
    assert np.count_nonzero(np.diff(start.atoms.numbers)) == len(set(atoms.numbers)) - 1
    assert nearest_distances(start.atoms).min() == pytest.approx(nearest_distances(atoms).min())


def test_rattling_crushes_no_bond_and_leaves_no_frame_as_it_was():
    start = start_of(molecule("C6H6"), False, None)
    frames = rattled(start, 40, 0, np.random.default_rng(1))
    ratios = np.array([nearest_distances(atoms) for atoms in frames]) / nearest_distances(start.atoms)
    assert 0.8 <= ratios.min() < 0.9
    assert np.abs(ratios - 1).max(axis=1).min() > 0.005
