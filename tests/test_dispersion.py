"""The settings that say which D3 a potential is meant for."""

import json
import struct

import pytest
from ase.build import molecule
from dftd3.ase import DFTD3
from mlip_native import MLIPCalculator, MLIPError, Potential
from support import POTENTIALS, message, mlip

WATER = POTENTIALS / "water.mlip"
PBE, PBE0, OWN = [1, 0.7875, 0.4289, 4.4407], [1, 1.2177, 0.4145, 4.8593], [1, 2, 0.5, 4]


def recorded(potential):
    return potential.settings.get("dispersion_functional"), potential.settings.get("dispersion_parameters")


def added_energy(path, **options):
    dimer = molecule("H2O")
    dimer += molecule("H2O")
    dimer.positions[3:] += 1.8
    plain = MLIPCalculator(WATER).get_potential_energy(dimer)
    return dimer, MLIPCalculator(path, **options).get_potential_energy(dimer) - plain


def d3_energy(atoms, name):
    return DFTD3(damping="d3bj", params_tweaks={"method": name, "atm": False}).get_potential_energy(atoms)


def as_released(path, name, parameters):
    """water.mlip with these settings unchecked, as version 0.1.0 wrote them."""

    def checksum(text):  # FNV-1a
        value = 0xCBF29CE484222325
        for byte in b"settings\0" + text.encode():
            value = (value ^ byte) * 0x100000001B3 % 2**64
        return value

    content = WATER.read_bytes()
    end = 8 + struct.unpack("<Q", content[:8])[0]
    header = json.loads(content[8:end])
    metadata = header["__metadata__"]
    d3 = {"dispersion": "d3bj", "dispersion_functional": name, "dispersion_parameters": parameters}
    settings = json.dumps(json.loads(metadata["settings"]) | d3)
    total = int(metadata["checksum"], 16) - checksum(metadata["settings"]) + checksum(settings)
    metadata |= {"settings": settings, "checksum": f"{total % 2**64:016x}"}
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + content[end:])
    return path


def test_every_functional_has_the_parameters_of_dftd3(tmp_path):
    water = Potential.load(WATER)
    with pytest.raises(MLIPError, match='no parameters for the functional "pbf"') as refusal:
        water.derive(dispersion_functional="pbf")
    names = str(refusal.value).partition("one of ")[2].partition(",")[0].split()
    assert {"pbe", "pbesol", "revpbe", "pbe0", "b3lyp", "wb97m", "b973c"} < set(names)
    for name in names:
        water.derive(dispersion_functional=name).save(tmp_path / "d3.mlip")
        dimer, energy = added_energy(tmp_path / "d3.mlip")
        assert energy == pytest.approx(d3_energy(dimer, name), rel=1e-8), name


def test_the_parameters_follow_the_name(tmp_path):
    def deploy(source, output, *settings):
        mlip("deploy", source, "-o", output, *(f"--set={pair}" for pair in settings), folder=tmp_path)
        return Potential.load(tmp_path / output)

    assert recorded(deploy(WATER, "a.mlip", "dispersion=d3bj", "dispersion_functional=pbe")) == ("pbe", PBE)
    assert recorded(deploy("a.mlip", "b.mlip", "dispersion_functional=PBE-0")) == ("pbe0", PBE0)
    assert deploy("a.mlip", "c.mlip", "dispersion=null").settings == Potential.load(WATER).settings
    mixed = mlip("deploy", "a.mlip", "b.mlip", "-o", "d.mlip", folder=tmp_path, check=False)
    assert "the same dispersion correction" in message(mixed)


def test_parameters_get_their_name_or_keep_a_new_one():
    water = Potential.load(WATER)
    assert recorded(water.derive(dispersion_parameters=[1, 0.3908, 0.566, 3.128]))[0] == "wb97m"
    assert recorded(water.derive(dispersion_parameters=OWN)) == ("", OWN)
    assert recorded(water.derive(dispersion_functional="own", dispersion_parameters=OWN).derive()) == (
        "own",
        OWN,
    )


@pytest.mark.parametrize(
    "changes, words",
    [
        ({"dispersion_parameters": PBE0}, "not those of pbe;"),
        ({"dispersion_functional": "pbe0", "dispersion_parameters": PBE}, "not those of pbe0"),
        ({"dispersion_functional": "own"}, "no parameters"),
        ({"dispersion_functional": None}, "no parameters"),
    ],
)
def test_a_name_without_its_parameters_is_refused(changes, words):
    with pytest.raises(MLIPError, match=words):
        Potential.load(WATER).derive(dispersion_functional="pbe").derive(**changes)
    with pytest.raises(MLIPError, match=words):
        given = {"dispersion": "d3bj", "dispersion_functional": "pbe"} | changes
        Potential.create("acenet", {name: value for name, value in given.items() if value}, [1])


def test_a_released_file_with_zeros_gets_its_parameters(tmp_path):
    dimer, energy = added_energy(as_released(tmp_path / "old.mlip", "pbe", [0] * 4))
    assert energy == pytest.approx(d3_energy(dimer, "pbe"), rel=1e-8)


@pytest.mark.parametrize("name, parameters", [("", [0] * 4), ("other", [0] * 4), ("pbe0", PBE)])
def test_a_released_file_with_unclear_d3_opens_and_can_be_mended(name, parameters, tmp_path):
    old = as_released(tmp_path / "old.mlip", name, parameters)
    with pytest.raises(MLIPError, match="dispersion_parameters"):
        added_energy(old)
    assert "dispersion_parameters" in message(mlip("deploy", "--info", old, check=False))
    mlip("deploy", old, "--set", "dispersion_functional=pbe0", "-o", tmp_path / "new.mlip")
    assert recorded(Potential.load(tmp_path / "new.mlip")) == ("pbe0", PBE0)
