"""What a command may replace, and the format that an output's name asks for."""

import gzip
import os
import shutil
from pathlib import Path

import ase.io
import h5py
import pytest
from mlip_native import MLIPError, Potential
from mlip_native.outputs import check_potential_output, save_potential
from support import POTENTIALS, errors, message, mlip

COPPER = POTENTIALS / "Cu.mlip"
FRAME = """2
Lattice="3.6 0 0 0 3.6 0 0 0 3.6" Properties=species:S:1:pos:R:3:forces:R:3 energy=-7.0
Cu 0 0 0 0.1 0 0
Cu 1.8 1.7 0 -0.1 0 0
"""
COMMANDS = {
    "out.xyz": ["eval", COPPER, "in.xyz"],
    "out.XYZ.GZ": ["eval", COPPER, "in.xyz"],
    "out.h5": ["pack", "in.xyz"],
    "out": ["convert", "in.xyz"],
    "out.mlip": ["deploy", "in.mlip"],
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in.xyz").write_text(FRAME)
    shutil.copy(COPPER, "in.mlip")


def refusal(*command):
    return message(mlip(*command, check=False))


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_replaces_its_own_output_until_that_is_changed(tmp_path, name):
    mlip(*COMMANDS[name], "-o", name)
    assert sorted(os.listdir()) == ["in.mlip", "in.xyz", name]
    moved = tmp_path / f"moved_{name}"
    moved.write_bytes((tmp_path / name).read_bytes())  # with no times, inode or attributes
    mlip(*COMMANDS[name], "-o", moved)

    pack, unpack = (gzip.compress, gzip.decompress) if "GZ" in name else (bytes, bytes)
    content = bytearray(unpack(moved.read_bytes()))
    content[len(content) // 2] ^= 1
    moved.write_bytes(pack(content))
    assert "--force" in refusal(*COMMANDS[name], "-o", moved)
    assert unpack(moved.read_bytes()) == content
    mlip(*COMMANDS[name], "-o", moved, "--force")
    assert unpack(moved.read_bytes()) != content


def test_another_commands_output_and_a_protected_file_are_kept():
    mlip("pack", "in.xyz", "-o", "out.xyz")
    assert "is not as mlip-eval wrote it" in refusal("eval", COPPER, "in.xyz", "-o", "out.xyz")
    os.chmod("out.xyz", 0o444)
    assert "write-protected" in refusal("pack", "in.xyz", "-o", "out.xyz")


@pytest.mark.parametrize("ready", sorted(POTENTIALS.glob("*.mlip")), ids=lambda path: path.stem)
def test_a_copy_of_a_ready_potential_is_kept(ready):
    """So a ready potential is a run's best.mlip, and not what mlip-deploy makes of that."""
    shutil.copy2(ready, ".")
    assert "--force" in refusal("deploy", "in.mlip", "-o", ready.name)


def test_force_never_replaces_an_input(tmp_path):
    os.symlink("in.xyz", "soft.xyz")
    os.link("in.xyz", "hard.xyz")
    os.mkdir("run")
    shutil.copy(COPPER, "run/best.mlip")
    shutil.copy("in.xyz", "run/part.xyz")
    for *command, name in [
        *(["eval", COPPER, "in.xyz", name] for name in ("soft.xyz", "hard.xyz", "run/../in.xyz")),
        ["pack", "soft.xyz", "in.xyz"],
        ["convert", "run", "run/part.xyz"],
        ["deploy", "run", "run/best.mlip"],
        ["deploy", "in.mlip", "in.mlip"],
    ]:
        assert "also an input" in refusal(*command, "-o", name, "--force")
    assert (tmp_path / "in.xyz").read_text() == FRAME


@pytest.mark.parametrize("command", [["convert"], ["pack"], ["eval", COPPER]], ids=lambda words: words[0])
def test_a_pattern_after_the_option_replaces_no_earlier_output(command):
    """The shell makes -o part1.xyz part2.xyz of -o part*.xyz."""
    Path("part2.xyz").write_text(FRAME * 2)
    mlip(*command, "-o", "part1.xyz", "in.xyz")
    earlier = Path("part1.xyz").read_text()
    assert "a pattern such as -o *.xyz" in refusal(*command, "-o", "part1.xyz", "part2.xyz")
    assert Path("part1.xyz").read_text() == earlier
    mlip(*command, "part2.xyz", "-o", "part1.xyz")
    assert len(ase.io.read("part1.xyz", ":")) == 2


def test_the_check_comes_before_the_work():
    assert "--force" in refusal("eval", "absent.mlip", "absent.xyz", "-o", "in.xyz")
    assert "cannot write it" in refusal("pack", "absent.xyz", "-o", "absent/out.h5")


def test_the_name_decides_the_format(tmp_path):
    for name in "a.xyz", "a.EXTXYZ", "a", "a.gz", "a.H5":
        mlip("eval", COPPER, "in.xyz", "-o", name)
    plain = (tmp_path / "a.xyz").read_bytes()
    assert (tmp_path / "a.EXTXYZ").read_bytes() == (tmp_path / "a").read_bytes() == plain
    assert gzip.decompress((tmp_path / "a.gz").read_bytes()) == plain
    with h5py.File("a.H5") as file:
        assert file["frames"]["energy"] == pytest.approx([ase.io.read("a.xyz").get_potential_energy()])
    assert errors(COPPER, "a.H5")["force_mae"] < 1e-6
    mlip("convert", "in.xyz", "-o", "text")
    mlip("pack", "in.xyz", "-o", "packed")
    assert (h5py.is_hdf5("text"), h5py.is_hdf5("packed")) == (False, True)
    for name in "a.traj", "a.xyz.bz2", "a.h5.gz", "a.mlip", "POSCAR":
        assert "another format" in refusal("eval", COPPER, "in.xyz", "-o", name, "--force")
    for name in "a.pt", "a.h5", "a.mlip.gz":
        assert "another format" in refusal("deploy", COPPER, "-o", name, "--force")


def test_python_commands_follow_the_same_rule():
    with pytest.raises(MLIPError, match="^in.mlip: it exists, and is not as mlip-import wrote it"):
        check_potential_output("mlip-import", "in.mlip", ["7net-0"], force=False)
    with pytest.raises(MLIPError, match="also an input"):
        check_potential_output("mlip-import", "in.mlip", ["./in.mlip"], force=True)
    original = Potential.load(COPPER)
    save_potential("mlip-import", original, "out.mlip", force=False)
    check_potential_output("mlip-import", "out.mlip", ["7net-0"], force=False)
    assert Potential.load("out.mlip").provenance == original.provenance
    assert "--force" in refusal("deploy", "in.mlip", "-o", "out.mlip")


def test_a_replaced_file_stays_private():
    mlip("eval", COPPER, "in.xyz", "-o", "out.xyz")
    os.chmod("out.xyz", 0o600)
    mlip("eval", COPPER, "in.xyz", "-o", "out.xyz")
    assert os.stat("out.xyz").st_mode & 0o777 == 0o600


def test_a_dash_and_a_broken_link_are_no_outputs():
    os.symlink("absent/far.xyz", "link.xyz")
    assert "link to nothing" in message(mlip("eval", COPPER, "in.xyz", "-o", "link.xyz", check=False))
    assert "/dev/stdout" in message(mlip("eval", COPPER, "in.xyz", "-o", "-", check=False))


def test_training_keeps_what_a_user_put_into_its_folder():
    train = "--preset fast --cutoff 4 --epochs 1 --valid-fraction 0 --memory 0 --out run".split()
    mlip("train", "in.xyz", *train)
    shutil.copy(COPPER, "run/best.mlip")
    assert "not from this run" in message(mlip("train", "in.xyz", *train, check=False))
    assert Path("run/best.mlip").read_bytes() == COPPER.read_bytes()

    os.rename("run/packed1.h5", "run/packed2.h5")
    for name in os.listdir("run"):
        if name != "packed2.h5":
            os.remove(f"run/{name}")
    assert "is an input" in message(mlip("train", "run/packed2.h5", "in.xyz", *train, check=False))


def test_deploying_an_unfinished_run_is_announced(committee, tmp_path):
    run = shutil.copytree(committee.parent / "three", tmp_path / "three")
    assert "warning" not in mlip("deploy", "--info", run).stderr
    shutil.rmtree(run / "3")
    assert "2 of 3 members" in mlip("deploy", "--info", run).stderr
    member = Potential.load(run / "1/best.mlip")
    member.provenance = {key: value for key, value in member.provenance.items() if key != "errors"}
    member.save(run / "1/best.mlip")
    assert "has not finished" in mlip("deploy", "--info", run / "1").stderr
