"""Finite differences and minimisation in LAMMPS, which need float64 and get it without a keyword."""

import re

import numpy as np
import pytest
from support import EXAMPLES, GPU, POTENTIALS, lammps, lammps_command, run, thermo

SILICON = POTENTIALS / "Si.mlip"
PLAIN = "pair_style mlip{keywords}\npair_coeff * * {potential} Si"
OVERLAY = (
    "pair_style hybrid/overlay mlip{keywords} lj/cut 4\n"
    "pair_coeff * * mlip {potential} Si\npair_coeff * * lj/cut 0 1"
)
SCALED = (
    "pair_style hybrid/scaled 2 mlip{keywords} -1 mlip{keywords}\n"
    "pair_coeff * * mlip 1 {potential} Si\npair_coeff * * mlip 2 {potential} Si"
)
STILLINGER_WEBER = "pair_style sw\npair_coeff * * Si.sw Si"


@pytest.fixture
def silicon_run(tmp_path):
    """Runs commands on a rattled crystal, and returns the output."""

    def run_on_crystal(
        commands, pair=PLAIN, keywords="", potential=SILICON, cells=2, units="metal", **options
    ):
        script = f"""units {units}
atom_modify map yes
lattice diamond 5.47
region box prism 0 {cells} 0 {cells} 0 {cells} 0 0 0
create_box 1 box
create_atoms 1 box
mass 1 28.0855
displace_atoms all random 0.1 0.1 0.1 5 units box
group one id 1
plugin load mlipplugin.so
{pair.format(keywords=keywords, potential=potential)}
thermo_modify format float %.15g
{commands}"""
        return lammps(script, tmp_path, timeout=120, **options).stdout

    return run_on_crystal


def assert_within_a_thousandth(found, expected):
    assert np.abs(expected).max() > 1e-2
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-3 * np.abs(expected).max())


def printed(output, name):
    return np.array(re.findall(rf"^{name} (\S+)$", output, re.MULTILINE), float)


# ---- Finite differences, with the step of LAMMPS's manual ----

WAYS = [{"ranks": 2, "pair": OVERLAY}, {"keywords": " device cuda", "env": GPU}]


@pytest.mark.parametrize("way", WAYS)
def test_force_constants(silicon_run, tmp_path, way):
    commands = """run 1
dynamical_matrix one regular 0.000001 file second_small
dynamical_matrix one regular 0.002 file second_large
third_order one regular 0.000001 file third_small
third_order one regular 0.0001 file third_large"""
    silicon_run(commands, **way)
    for order in "second", "third":
        small, large = (np.loadtxt(tmp_path / f"{order}_{step}")[:, -3:] for step in ("small", "large"))
        assert_within_a_thousandth(small, large)


IN_MD = """
velocity all create 300 1 loop geom
fix md all nve
compute virial all pressure NULL virial
thermo 4
"""
NUMDIFF = """
fix stress all numdiff/virial 4 1e-6
fix force one numdiff 4 1e-6
compute force one reduce sum fx fy fz f_force[*]
thermo_style custom step c_virial[*] f_stress[*] c_force[*]
run 4
"""
BORN = """
compute small all born/matrix numdiff 1e-6 virial
compute large all born/matrix numdiff 2e-4 virial
thermo_style custom step c_small[*] c_large[*]
run 4
"""


def columns(table, name):
    return np.array([values for key, values in table.items() if key.startswith(f"{name}[")])


@pytest.mark.parametrize("way", WAYS)
def test_numdiff_during_dynamics(silicon_run, way):
    table = thermo(silicon_run(IN_MD + NUMDIFF, **way))
    analytic, numeric = np.split(columns(table, "c_force"), 2)
    assert_within_a_thousandth(numeric, analytic)
    assert_within_a_thousandth(columns(table, "f_stress"), columns(table, "c_virial")[[0, 1, 2, 5, 4, 3]])


@pytest.mark.parametrize("way", WAYS)
def test_the_born_matrix_during_dynamics(silicon_run, way):
    table = thermo(silicon_run(IN_MD + BORN, **way))
    assert_within_a_thousandth(columns(table, "c_small"), columns(table, "c_large"))


@pytest.mark.parametrize("way", WAYS)
def test_differences_by_hand(silicon_run, way):
    commands = """
thermo_style custom step pe pxx
run 0
print "force $(fx[1]:%.15g)"
print "work $(pxx*vol/lx/1.6021765e6:%.15g)"
"""
    for change in "displace_atoms one move {} 0 0", "change_box all x delta 0 {} remap":
        for step in 1e-6, -2e-6:
            commands += f'{change.format(step)} units box\nrun 0\nprint "energy $(pe:%.17g)"\n'
    output = silicon_run(commands, **way)
    slopes = np.diff(printed(output, "energy").reshape(2, 2)).ravel() / 2e-6
    assert slopes == pytest.approx([*printed(output, "force"), *printed(output, "work")], rel=1e-3)


def test_the_born_matrix_during_a_minimisation(silicon_run):
    table = thermo(silicon_run(IN_MD + BORN.replace("run 4", "minimize 0 0 4 40")))
    assert_within_a_thousandth(columns(table, "c_small"), columns(table, "c_large"))


def test_a_committee(silicon_run, committee):
    commands = IN_MD + "fix s all pair 4 mlip spread 1" + NUMDIFF
    analytic, numeric = np.split(columns(thermo(silicon_run(commands, potential=committee)), "c_force"), 2)
    assert_within_a_thousandth(numeric, analytic)


def energies(silicon_run, commands, precision):
    return thermo(silicon_run(commands, keywords=f" precision {precision}"))["E_pair"].tolist()


@pytest.mark.parametrize(
    "extra", ["", "compute b all born/matrix numdiff 1e-6 v\nfix b all ave/time 2 1 2 c_b[1]"]
)
def test_dynamics_stays_in_float32(silicon_run, extra):
    commands = f"compute v all pressure NULL virial\nrun 0\n{extra}\nfix md all nve\nthermo 1\nrun 5"
    auto, single, double = (energies(silicon_run, commands, name) for name in ("auto", "float32", "float64"))
    assert auto == single != double


def test_a_large_single_point_stays_on_its_gpu(silicon_run):
    """The GPU is too small for either 17,576 or 21,952 atoms, so it fails if it is asked."""
    small = GPU | {"EMULATED_MEMORY": "50000000"}
    assert "Loop time" in silicon_run("run 0", cells=13, env=small)
    assert "GPU 0: out of memory" in silicon_run("run 0", cells=14, env=small, check=False)


# ---- Minimisation ----


def final_norm(output):
    return float(re.findall(r"two-norm initial, final = \S+ (\S+)", output)[-1])


def iterations(output):
    return int(re.findall(r"Iterations, force evaluations = (\d+)", output)[-1])


@pytest.mark.parametrize(
    "setup, way",
    [
        ("", WAYS[0]),
        ("", WAYS[1] | {"ranks": 2, "cells": 1}),
        ("", {"pair": SCALED}),
        ("", {"units": "real"}),
        ("neigh_modify check no", {}),
        ("thermo_modify norm yes", {}),
        ("minimize 0 1e-9 500 5000", {}),
        ("fix held one setforce 0 0 0", {}),
        ("min_modify line forcezero", {}),
        ("min_style sd", {"cells": 1}),
        ("min_style hftn", {}),
        ("min_style fire\ntimestep 0.005", {}),
        ("min_style quickmin\ntimestep 0.005", {"cells": 1}),
    ],
)
def test_minimisation_reaches_a_tight_tolerance(silicon_run, setup, way):
    assert final_norm(silicon_run(f"{setup}\nminimize 0 1e-9 3000 20000", **way)) < 1e-9


@pytest.mark.parametrize(
    "setup",
    [
        "min_modify line backtrack",
        "fix cell all box/relax aniso 0",
        "fix cell all box/relax tri 0",
        "fix cell all box/relax iso 50000",
    ],
)
def test_minimisation_is_as_tight_as_with_stillinger_weber(silicon_run, setup):
    """LAMMPS's line search ends these, at a norm that varies from one start to another."""
    commands = f"{setup}\nminimize 0 1e-9 5000 20000"
    ours, theirs = (final_norm(silicon_run(commands, pair=pair)) for pair in (PLAIN, STILLINGER_WEBER))
    assert ours < 10 * max(theirs, 1e-9)


@pytest.mark.parametrize("etol", [1e-5, 1e-9, 1e-13])
def test_the_handover_changes_neither_the_stop_nor_the_result(silicon_run, etol):
    commands = f"""thermo 1
minimize {etol} 0 500 5000
print "energy $(pe:%.17g)"
run 0
print "energy $(pe:%.17g)"
"""
    auto, double = (silicon_run(commands, keywords=f" precision {name}") for name in ("auto", "float64"))
    assert "energy tolerance" in auto
    assert abs(iterations(auto) - iterations(double)) <= 2
    final, again = printed(auto, "energy")
    assert final == pytest.approx(again, abs=1e-10)
    assert final == pytest.approx(printed(double, "energy")[0], rel=10 * etol)


def test_a_minimisation_begins_in_float32(silicon_run):
    commands = "thermo 1\nminimize 0 1e-8 500 5000"
    auto, single = (energies(silicon_run, commands, name) for name in ("auto", "float32"))
    assert auto[:10] == single[:10] and auto != single


def test_a_minimisation_from_a_minimum_is_all_in_float64(silicon_run):
    commands = "minimize 0 1e-4 500 5000\npair_style mlip precision {}\nthermo 1\nminimize 0 1e-8 500 5000"
    auto, double = (energies(silicon_run, commands.format(name), "float64") for name in ("auto", "float64"))
    assert auto == double


def test_an_elastic_band_reaches_a_tight_tolerance(tmp_path):
    script = (EXAMPLES / "neb.in").read_text()
    for usual, here in (
        ("0 0.25 0.5 0.75 1", "0 0.4 1"),
        ("neb 0 0.01", "neb 0 1e-7"),
        ("0 3 0 3 0 3", "0 2 0 2 0 2"),
    ):
        script = script.replace(usual, here)
    (tmp_path / "neb.in").write_text(script)
    command = lammps_command("neb.in", 3, potential=POTENTIALS / "Cu.mlip")
    output = run(*command, "-partition", "3x1", folder=tmp_path).stdout
    assert float(output.splitlines()[-1].split()[1]) < 1e-7
