"""mlip-learn, with ASE's EMT in the place of DFT. Most tests call its `main`, to spare Python's start."""

import json
import os
import re
import shutil
import signal
import sys
from unittest import mock

import ase.io
import numpy as np
import pytest
from ase import Atoms
from ase.build import bulk, molecule
from ase.calculators.emt import EMT
from ase.calculators.singlepoint import SinglePointCalculator
from mlip_native import MLIPCalculator
from mlip_native.learn import main as command
from mlip_native.learn.convergence import errors_on_labels, has_converged
from mlip_native.learn.folder import Folder
from mlip_native.learn.jobs import Exchange
from mlip_native.potential import Potential
from support import POTENTIALS, ROOT, mlip

SMALL = "--atoms 8 --steps 60 --batch 8 --config fit.yaml --out out --device cpu --threads 1"
JOB = f"CuAu.cif --temperature 300:900 {SMALL}"
FIT = "{preset: fast, channels: 8, cutoff: 4, epochs: 6, trust-labels: true}"
# It counts each frame that it has finished, and can fail on one or kill the job during another.
CALCULATOR = """
import os
from ase.calculators.emt import EMT

def calculator(atoms):
    place = atoms.info["learn_round"], atoms.info["learn_frame"]
    if place == (1, 2):
        raise RuntimeError("the SCF did not converge")
    if place == (2, 3) and os.path.exists("kill"):
        os.remove("kill")
        os.kill(os.getpid(), 9)
    print(place, file=open("calls", "a"))
    return EMT()
"""


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    atoms = bulk("Cu", a=3.85, cubic=True)
    atoms.symbols[:2] = "Au"
    atoms.write("CuAu.cif")
    (tmp_path / "fit.yaml").write_text(FIT)
    (tmp_path / "emt.py").write_text(CALCULATOR)
    return tmp_path


def learn(words):
    """Its exit status, or its message."""
    with (
        mock.patch.object(sys, "argv", ["mlip-learn", *words.split()]),
        mock.patch("signal.signal"),
        mock.patch("logging.disable"),
        pytest.raises(SystemExit) as ended,
    ):
        command.main()
    return ended.value.code


def rounds():
    with open("out/rounds.json") as file:
        return json.load(file)["rounds"]


def labels():
    return ase.io.read("out/labels.xyz", ":")


def by_emt(atoms):
    atoms.calc = EMT()
    results = {name: atoms.calc.get_property(name, atoms) for name in ("energy", "forces", "stress")}
    atoms.calc = SinglePointCalculator(atoms, **results)
    return atoms


def assert_labels_are_emts(frames):
    for atoms in frames:
        again = by_emt(atoms.copy())
        assert atoms.get_potential_energy() == pytest.approx(again.get_potential_energy(), abs=1e-5)
        assert atoms.get_forces() == pytest.approx(again.get_forces(), abs=1e-5)
        assert atoms.get_stress() == pytest.approx(again.get_stress(), abs=1e-6)


def test_a_student_of_a_potential_converges_and_is_as_good_as_it_says(here):
    bulk("Cu", a=3.63, cubic=True).write("POSCAR")
    (here / "fit.yaml").write_text("{preset: fast, channels: 8, cutoff: 4.5, epochs: 20}")
    job = f"POSCAR --teacher Cu.mlip {SMALL} --steps 200 --tolerance 0.15 --max-labels 200 --temperature"
    assert learn(f"{job} 300:600") == 0
    *earlier, last = rounds()
    assert last["stage"] == "converged"
    assert {each["stage"] for each in earlier} == {"fitted"}
    assert len(labels()) == sum(each["labelled"] for each in earlier)
    table, outcome = (
        (here / "out/report.html").read_text().split("Rounds of learning")[1].split("</table>")[:2]
    )
    rows = [row.split("<td>")[1:] for row in table.split("\n")[1:]]
    assert [int(row[0]) for row in rows] == [each["round"] for each in rounds()]
    assert int(rows[-1][7]) == len(labels())
    assert "has converged" in outcome

    atoms = bulk("Cu", a=3.65, cubic=True).repeat(2)
    atoms.rattle(0.07, seed=5)
    true = MLIPCalculator(POTENTIALS / "Cu.mlip").get_forces(atoms)
    assert np.std(MLIPCalculator("out/best.mlip").get_forces(atoms) - true) < 0.15 * np.std(true)

    before = (here / "out/rounds.json").read_bytes()
    assert learn(f"{job} 300:600") == 0
    assert (here / "out/rounds.json").read_bytes() == before
    count = len(labels())
    assert "has not converged" in learn(f"{job} 300:3000 --max-labels {count}")
    assert "has not converged" in (here / "out/report.html").read_text()
    assert rounds()[-1]["explored"]["outside"] > last["explored"]["outside"]

    (here / "fit.yaml").write_text("{preset: fast, channels: 4, cutoff: 4.5, epochs: 2}")
    learn(f"{job} 300:3000 --max-labels {count}")
    assert Potential.load("out/best.mlip").settings["channels"] == 4
    assert len(labels()) == count
    assert "would contradict" in learn(f"POSCAR --temperature 300 {SMALL}")


def learn_with_a_crash_at_each_file(words):
    """The job ends just before and just after each new version of a file appears. Returns how often."""
    moments = set()

    def crash_once(*moment):
        if moment not in moments:
            moments.add(moment)
            sys.exit("crash")

    def replace(part, path):
        version = path, part.read_bytes().count(b"\n")
        crash_once("before", version)
        os.replace(part, path)
        crash_once("after", version)

    with mock.patch("pathlib.Path.replace", replace):
        while learn(words) == "crash":
            pass
    return len(moments)


def test_kill_9_loses_and_repeats_no_label_and_changes_no_frame(here):
    job = f"{JOB} --teacher emt.py --max-labels 16 --tolerance 0 --pressure -1:5"
    (here / "kill").touch()
    assert mlip("learn", *job.split(), check=False).returncode == -signal.SIGKILL
    with open("out/round_02/journal.jsonl", "a") as journal:
        journal.write('\n{"frame": 3, "labels": {"forces": [[0.1,')
    assert "raise --max-labels" in learn(job)
    calls = (here / "calls").read_text().splitlines()
    assert len(calls) == len(set(calls)) == len(labels()) == 15
    assert [each.get("failed") for each in rounds()] == [1, 0, None]
    assert rounds()[1]["explored"]["swaps"] > 0
    assert_labels_are_emts(labels())

    shutil.move("out", "killed")
    (here / "calls").unlink()
    assert learn_with_a_crash_at_each_file(job) > 30
    assert (here / "calls").read_text().splitlines() == calls
    assert (here / "out/labels.xyz").read_bytes() == (here / "killed/labels.xyz").read_bytes()


def test_a_calculator_that_always_fails_stops_the_job_and_is_tried_again(here):
    (here / "broken.py").write_text("def calculator(atoms):\n    raise OSError('no pseudopotential')")
    assert "no pseudopotential" in learn(f"{JOB} --teacher broken.py")
    (here / "broken.py").write_text("from ase.calculators.emt import EMT\ncalculator = EMT()")
    with mock.patch("mlip_native.learn.loop.has_converged"):  # which rattled frames alone never have
        assert "has not converged" in learn(f"{JOB} --teacher broken.py --max-labels 8")
    assert_labels_are_emts(labels())
    assert len(labels()) == 8


def as_a_dft_code_returns(frames):
    """Without our keys, in another order, and with the atoms turned, shifted, wrapped and sorted."""
    results = []
    for atoms in reversed(frames):
        other = Atoms(atoms.numbers, atoms.positions + 1.3, cell=atoms.cell, pbc=True)[::-1]
        other.rotate(40, [1, 2, 3], rotate_cell=True)
        other.wrap()
        other.positions = other.positions.round(4)
        results.append(by_emt(other))
    return results


def test_the_users_own_jobs(here):
    assert learn(JOB) == 75
    asked = (here / "out/to_label.xyz").read_bytes()
    assert learn(JOB) == 75
    assert (here / "out/to_label.xyz").read_bytes() == asked
    first = as_a_dft_code_returns(ase.io.read("out/to_label.xyz", ":"))

    ase.io.write("out/labelled.xyz", by_emt(bulk("Cu", cubic=True)))
    assert "none of its new frames" in learn(JOB)

    # One job is missing, one has no results, and one ran twice.
    ase.io.write("jobs.traj", [*first[2:], first[1].copy(), first[5]])
    mlip("convert", "jobs.traj", "-o", "out/labelled.xyz", "--force")
    sent = (here / "out/labelled.xyz").read_bytes()
    assert learn(JOB) == 75
    assert (rounds()[0]["labelled"], rounds()[0]["failed"]) == (6, 2)
    assert (here / "out/round_01/received_1.xyz").read_bytes() == sent
    second = as_a_dft_code_returns(ase.io.read("out/to_label.xyz", ":"))

    ase.io.write("out/labelled.xyz", first[2:])  # the old results again
    assert learn(JOB) == 75
    assert len(rounds()) == 2

    ase.io.write("all.xyz", first + second)  # now with the two that were late
    text = (here / "all.xyz").read_text().replace("energy=", "REF_energy=").replace("forces:", "REF_forces:")
    (here / "out/labelled.xyz").write_text(text.replace("stress=", "REF_stress="), newline="\r\n")
    assert learn(JOB) == 75
    places = {(atoms.info["learn_round"], atoms.info["learn_frame"]) for atoms in labels()}
    assert len(places) == len(labels()) == 16
    assert_labels_are_emts(labels())


def test_labels_that_the_fit_refuses_can_be_corrected(here):
    (here / "fit.yaml").write_text(FIT.replace(", trust-labels: true", ""))
    job = f"{JOB} --max-labels 8"
    learn(job)
    frames = [by_emt(atoms) for atoms in ase.io.read("out/to_label.xyz", ":")]
    ase.io.write("right.xyz", frames)
    for atoms in frames:
        atoms.calc.results["forces"] *= -1
    ase.io.write("out/labelled.xyz", frames)
    assert "labelled.xyz" in learn(job)
    shutil.copy("right.xyz", "out/labelled.xyz")
    learn(job)
    assert len(labels()) == 8
    assert_labels_are_emts(labels())


def test_frames_that_are_nearly_alike_each_keep_their_label(here):
    """The bonds of the first two are the same, and those of the third differ from theirs by 0.001 Å."""
    asked = [molecule("H2O") for _ in range(3)]
    asked[1].set_angle(1, 0, 2, 120)
    asked[2].positions *= 1.001
    for k, atoms in enumerate(asked):
        atoms.info = {"learn_round": 1, "learn_frame": k, "charge": k}
    results = [Atoms("OH2", atoms.positions) for atoms in asked]
    for k, atoms in enumerate(results):
        atoms.calc = SinglePointCalculator(atoms, energy=-1.0 - k, forces=np.ones((3, 3)))
    ase.io.write("labelled.xyz", results[::-1] + results)
    found = Exchange(here, here, 1, asked, []).collect()
    assert [(atoms.info["charge"], atoms.info["energy"]) for atoms in found] == [(2, -3), (1, -2), (0, -1)]


def test_with_data_the_first_frames_to_label_come_from_md(here):
    frames = [ase.io.read("CuAu.cif").repeat((2, 1, 1)) for _ in range(10)]
    for seed, atoms in enumerate(frames):
        atoms.rattle(0.03, seed)
    ase.io.write("old.xyz", map(by_emt, frames))
    assert learn(f"{JOB} --data old.xyz") == 75
    assert [each["picked"] for each in rounds()] == [0, 8]
    assert {atoms.info["origin"] for atoms in ase.io.read("out/to_label.xyz", ":")} <= {"md", "blow-up"}


def test_the_stop_rule():
    def explored(**changes):
        """Of two structures, of which the second has these changes."""
        good = dict(frames=800, outside=2, blow_ups=0, force_rms=2.0, force_spread=0.08, error_on_labels=0.01)
        return {"by_structure": [good, good | changes]}

    good = explored()
    coarse = explored(force_spread=0.2)
    assert has_converged(good, None, 0.05)
    assert not has_converged(explored(blow_ups=1), good, 0.05)
    assert not has_converged(explored(outside=10), good, 0.05)
    assert not has_converged(explored(error_on_labels=0.1), good, 0.05)
    assert not has_converged(coarse, None, 0.05)
    assert not has_converged(coarse, explored(force_spread=0.3), 0.05)
    assert has_converged(coarse, explored(force_spread=0.205), 0.05)


def test_a_structure_whose_labels_are_missed_shows_beside_others_and_a_wild_label_does_not():
    fitted = MLIPCalculator(POTENTIALS / "Cu.mlip")
    frames = [bulk("Cu", cubic=True).repeat((size, 1, 1)) for size in (1, 1, 1, 2, 2, 2)]
    for seed, (atoms, factor) in enumerate(zip(frames, [1, 1, 1e6, 2, 2, 2], strict=True)):
        atoms.rattle(0.05, seed)
        atoms.arrays["forces"] = factor * fitted.get_forces(atoms)
    assert errors_on_labels(frames, fitted) == pytest.approx({"Cu4": 0, "Cu8": 0.5}, abs=1e-3)


@pytest.mark.parametrize(
    "words, cause",
    [
        ("CuAu.cif --temperature hot", "--temperature is"),
        ("CuAu.cif --temperature 0:300", "from 1 to"),
        ("CuAu.cif --temperature 300 --pressure nan", "--pressure is"),
        ("CuAu.cif --temperature 300 --pressure 5 --fixed-cell", "cannot act"),
        ("CuAu.cif --temperature 300 --batch 0", "--batch is 0"),
        ("CuAu.cif --temperature 300 --swap Cu,Ag", "two of Au,Cu"),
        ("CuAu.cif --temperature 300 --teacher Cu.mlip", "has no Au"),
        ("CuAu.cif --temperature 300 --teacher missing.py", "No such file"),
        ("CuAu.cif --temperature 300 --teacher empty.py", "must set `calculator`"),
        ("CuAu.cif --temperature 300 --data missing.xyz", "missing.xyz"),
        ("CuAu.cif --temperature 300 --config missing.yaml", "missing.yaml"),
        ("CuAu.cif missing.cif --temperature 300", "missing.cif"),
        ("close.xyz --temperature 300", "less than 0.5 Å apart"),
    ],
)
def test_bad_input_gets_one_line_and_no_folder(here, words, cause):
    (here / "empty.py").touch()
    Atoms("H2").write("close.xyz")
    assert re.fullmatch(f"mlip-learn: error: .*{re.escape(cause)}.*", learn(f"{words} --out out"))
    assert not (here / "out").exists()


def test_a_folder_that_is_not_its_own_or_is_in_use_is_refused(here):
    assert "other files" in learn("CuAu.cif --temperature 300 --out .")
    held = Folder(here / "out")
    assert "another job" in learn(JOB)
    held.close()


@pytest.mark.parametrize("teacher", ["", "--teacher emt.py"])
def test_a_folder_of_version_1_goes_on_with_labels_from_a_calculator_and_from_jobs(here, teacher):
    """A calculator had finished the first of its four frames when the job was killed."""
    shutil.copytree(ROOT / "tests/formats/learn_v1", "out")
    assert learn(f"{JOB} --max-labels 4") == 75
    asked = ase.io.read("out/to_label.xyz", ":")
    assert [atoms.info["learn_frame"] for atoms in asked] == [1, 2, 3]
    ase.io.write("out/labelled.xyz", map(by_emt, asked))
    learn(f"{JOB} --max-labels 4 {teacher}")
    first, *others = labels()
    assert first.get_potential_energy() == -1.25  # which only the journal has
    assert len(others) == 3
    assert_labels_are_emts(others)
    assert not (here / "calls").exists()
