"""LAMMPS's dispersion/d3 as an overlay: the lines that are printed run, and a wrong overlay is refused."""

import re

import ase.io
import pytest
from ase.build import molecule
from mlip_native import MLIPCalculator, Potential
from support import POTENTIALS, ROOT, lammps, mlip, thermo

BONDS = "bond_style zero\nbond_coeff 1\ncreate_bonds single/bond 1 1 2\ncreate_bonds single/bond 1 1 3\n"
TINY_WEIGHTS = "special_bonds lj/coul 1e-100 1e-100 1e-100\n"


class Water:
    """One molecule in a box, under the ready potential with D3's settings."""

    def __init__(self, folder):
        self.folder = folder
        self.atoms = molecule("H2O", cell=[12, 12, 12], pbc=True)
        self.atoms.center()

    def save(self, name="d3.mlip", **settings):
        Potential.load(POTENTIALS / "water.mlip").derive(**settings).save(self.folder / name)
        return self.folder / name

    def run(self, commands, units="metal", **options):
        data = self.folder / "water.data"
        ase.io.write(data, self.atoms, "lammps-data", specorder=["H", "O"], masses=True, atom_style="full")
        script = f"""plugin load mlipplugin.so
units {units}
atom_style full
read_data water.data extra/bond/types 1 extra/bond/per/atom 2 extra/special/per/atom 2
thermo_modify format float %.12g
{commands}
run 0"""
        done = lammps(script, self.folder, **options)
        if "Unrecognized pair style 'dispersion/d3'" in done.stdout:
            pytest.skip("this LAMMPS has no dispersion/d3")
        return done.stdout

    def refusal(self, commands, **options):
        return self.run(commands, check=False, **options).partition("ERROR: pair_style mlip")[2]


@pytest.fixture
def water(tmp_path):
    made = Water(tmp_path)
    made.save(dispersion_functional="pbe")
    return made


def overlay(style="hybrid/overlay mlip dispersion/d3 bj pbe 9 9", elements="H O", path="d3.mlip"):
    return f"pair_style {style}\npair_coeff * * mlip {path} H O\npair_coeff * * dispersion/d3 {elements}\n"


def lines_in(text):
    return "\n".join(re.findall("^  (?:pair|neigh)_.*", text, re.MULTILINE))


def energy(output):
    return thermo(output)["E_pair"][0]


@pytest.mark.parametrize(
    "commands, words",
    [
        (overlay().replace("bj pbe", "bj pbe0"), "another functional or damping"),
        (overlay().replace("bj pbe", "zerom pbe"), "another functional or damping"),
        (overlay().replace("bj pbe", "bjm pbe"), "another functional or damping"),
        (overlay(elements="O H"), "type 1 is H for mlip, but another element"),
        (overlay("hybrid/scaled 1 mlip 0.5 dispersion/d3 bj pbe 9 9"), "another scale"),
        (
            "variable s equal 1\n" + overlay("hybrid/scaled 1 mlip v_s dispersion/d3 bj pbe 9 9"),
            "another scale",
        ),
        (overlay() + "pair_modify pair dispersion/d3 compute no", "turned dispersion/d3 off"),
        (overlay() + "pair_coeff 1 2 none\npair_coeff * * mlip d3.mlip H O", "leaves out some"),
        (BONDS + TINY_WEIGHTS + overlay(), "D3 between bonded atoms"),
        (BONDS + "special_bonds lj/coul 1 0.5 1\n" + overlay(), "D3 between bonded atoms"),
        (BONDS + TINY_WEIGHTS + overlay(path=POTENTIALS / "water.mlip"), "D3 between bonded atoms"),
    ],
)
def test_a_wrong_overlay_is_refused(water, commands, words):
    assert words in water.refusal(commands)


def test_a_right_overlay_gives_the_same_energy_in_any_form(water):
    expected = energy(water.run(overlay()))
    remedy = re.search("pair_modify[^(]*", water.refusal(BONDS + TINY_WEIGHTS + overlay(), ranks=2))[0]
    for commands in (
        BONDS + TINY_WEIGHTS + overlay() + remedy,
        BONDS + "special_bonds lj/coul 1 1 1\n" + overlay(),
        "variable s equal 1\n" + overlay("hybrid/scaled v_s mlip v_s dispersion/d3 bj pbe 9 9"),
    ):
        assert energy(water.run(commands)) == pytest.approx(expected, abs=1e-9)


def test_the_printed_lines_run_on_liquid_water(water):
    water.atoms.set_cell([3.1, 3.1, 3.1])
    water.atoms.wrap()
    path = water.save("b3lyp water.mlip", dispersion_functional="b3lyp")
    lines = lines_in(mlip("deploy", "--info", path).stdout)
    assert lines == lines_in(water.refusal(f'pair_style mlip\npair_coeff * * "{path}" H O'))
    whole, bare = (
        MLIPCalculator(path, dispersion=d3).get_potential_energy(water.atoms) for d3 in (True, False)
    )
    assert energy(water.run(lines)) - bare == pytest.approx(whole - bare, rel=2e-3)


def test_every_listed_functional_is_that_of_lammps(water):
    table = re.findall(r'\{"(\S+)", \{(.*?)\}\}', (ROOT / "trainer/deploy/lammps_pair.c").read_text())
    assert len(table) > 40
    commands = ""
    for name, numbers in table:
        water.save(f"{name}.mlip", dispersion_parameters=[float(word) for word in numbers.split(",")])
        commands += overlay(path=f"{name}.mlip").replace("bj pbe ", f"bj {name} ") + "run 0 post no\n"
    water.run(commands)


@pytest.mark.parametrize("functional", ["wb97m", "b973c"])
def test_a_functional_that_lammps_lacks_is_said_to_be_so(water, functional):
    said = mlip("deploy", "--info", water.save(dispersion_functional=functional)).stdout
    assert "does not have its functional" in said
    water.run(lines_in(said))
    refusal = water.refusal(overlay())
    assert "does not have this potential's functional" in refusal and not lines_in(refusal)


def test_d3_is_not_advised_in_real_units(water):
    assert "needs units metal" in water.refusal("pair_style mlip\npair_coeff * * d3.mlip H O", units="real")
