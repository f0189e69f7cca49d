"""Importing NEP models. The files are tiny random ones, stored with the results of nep-adapters."""

import json
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from ase import Atoms
from mlip_native import MLIPError
from mlip_native.importers import compare, main
from mlip_native.potential import Context, Potential
from support import ROOT, metrics, mlip

STORED = ROOT / "tests/parity/stored"
TEXT = (STORED / "nep_zbl.txt").read_text()


@pytest.fixture
def imported(monkeypatch, tmp_path):
    """Runs the command in this process on a file with this text, as if nep-adapters were not installed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "nep_adapters", None)

    def run(text, *options):
        (tmp_path / "nep.txt").write_bytes(text.encode())
        monkeypatch.setattr(sys, "argv", ["mlip-import", "nep.txt", "-o", "a.mlip", *options])
        main.main()
        return Potential.load("a.mlip")

    return run


def stored_cases(name):
    cases = json.loads((STORED / f"{name}.json").read_text())
    return [Atoms(**case["atoms"]) for case in cases], [case["results"] for case in cases]


@pytest.mark.parametrize("name", ["nep_plain", "nep_zbl", "nep_typewise", "nep_flexible"])
def test_an_imported_file_gives_the_results_of_the_original(name, imported, capsys):
    potential = imported((STORED / f"{name}.txt").read_text())
    errors = compare.largest_errors(potential, *stored_cases(name))
    assert errors.keys() == {"energy", "forces", "stress"}
    assert all(error < compare.TOLERANCES[key] for key, error in errors.items()), errors
    assert "not compared with the original, since that is not installed" in capsys.readouterr().out


def test_an_original_that_cannot_run_the_file_is_named(imported, monkeypatch, capsys):
    def refuse(path):
        raise OverflowError("n_max is too large")

    errors = SimpleNamespace(ModelLoadError=OverflowError, UnsupportedModelError=OverflowError)
    monkeypatch.setitem(sys.modules, "nep_adapters", errors)
    monkeypatch.setitem(sys.modules, "nep_adapters.ase", SimpleNamespace(NepAseCalculator=refuse))
    imported(TEXT)
    assert "since nep-adapters cannot run it (n_max is too large)" in capsys.readouterr().out


@pytest.mark.parametrize("kept", [[6], [6, 14], [1, 14]])
def test_dropping_elements_keeps_the_weights_and_cutoffs_of_each_pair(kept):
    whole = Potential.load(STORED / "nep_typewise.mlip")
    atoms = compare.random_structure(kept, 8, 0.85, True, seed=1)
    forces = [Context(p, "cpu").compute([atoms], ["forces"])["forces"] for p in (whole, whole.derive(kept))]
    np.testing.assert_allclose(*forces, atol=1e-4)
    assert np.abs(forces[0]).max() > 0.1


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: "\ufeff\n " + text.replace(" ", " \t ").replace("\n", " \n\n"),
        str.upper,
        str.lower,
        str.rstrip,
    ],
)
def test_a_file_as_an_editor_saves_it_gives_the_same_potential(saved, imported, tmp_path):
    imported(TEXT)
    clean = (tmp_path / "a.mlip").read_bytes()
    imported(saved(TEXT))
    assert (tmp_path / "a.mlip").read_bytes() == clean


def refusal(imported, text, *options):
    with pytest.raises(SystemExit) as stop:
        imported(text, *options)
    (line,) = stop.value.code.splitlines()
    assert "cannot convert" not in line
    assert "cannot open" not in line
    return line


@pytest.mark.parametrize(
    "old, new, words",
    [
        ("nep4_zbl", "nep3_zbl", "version of NEP ('nep3_zbl')"),
        ("nep4_zbl", "nep5", "version of NEP ('nep5')"),
        ("nep4_zbl", "nep4_zbl_charge1", "with charges"),
        ("nep4_zbl", "nep4_dipole", "with dipoles"),
        ("nep4_zbl", "nep4_polarizability", "with polarisabilities"),
        ("nep4_zbl", "nep4_zbl_temperature", "with a temperature"),
        ("nep4_zbl", "nep4", "does not say nep4_zbl"),
        ("3 Si H C", "3 Si H", "number of elements"),
        ("3 Si H C", "3 Si H Xx", "'Xx', which is no element"),
        ("3 Si H C", "3 Si H H", "H is listed twice"),
        ("zbl 1 2\n", "", "no line zbl"),
        ("zbl 1 2", "zbl 2 1", "inner cutoff below its outer one"),
        ("zbl 1 2", "zbl 1 2\nzbl 1 2", "zbl twice"),
        ("zbl 1 2", "zbl 1 2\nvdw 1", "the line 'vdw'"),
        ("100 100", "100 100 2.5 2 0.65", "use_typewise_cutoff"),
        ("100 100", "100", "line cutoff has the wrong count"),
        ("cutoff 5 4.5", "cutoff 4 4.5", "angular cutoff beyond the radial"),
        ("n_max 2 1", "n_max 2.5 1", "whole numbers"),
        ("l_max 4 2 1", "l_max 4 2 1 0 1 0 0", "q_123"),
        ("l_max 4 2 1", "l_max 4 2 0", "something that mlip does not know"),
        ("ANN 5 0", "ANN 5 5", "two hidden layers"),
        ("ANN 5 0\n", "ANN 5 0\nnan\n", "line 8 has 'nan'"),
        ("ANN 5 0\n", "ANN 5 0\n1,5\n", "line 8 has '1,5'"),
    ],
)
def test_what_is_unknown_is_refused_by_name(old, new, words, imported, tmp_path):
    assert words in refusal(imported, TEXT.replace(old, new, 1))
    assert not (tmp_path / "a.mlip").exists()


def test_a_file_that_is_cut_anywhere_gets_one_line(imported):
    header = TEXT.index("ANN 5 0") + len("ANN 5 0")
    for length in range(0, header, 3):
        refusal(imported, TEXT[:length])
    for length in [header, *range(1000, 1012, 3), *range(len(TEXT) - 12, len(TEXT) - 1)]:
        assert "cut short" in refusal(imported, TEXT[:length])


def test_an_imported_model_is_fine_tuned(data, tmp_path):
    start = STORED / "nep_zbl.mlip"
    options = "--epochs 30 --learning-rate 0.02 --trust-labels --out run".split()
    mlip("train", data / "train.xyz", "--init", start, *options, folder=tmp_path)
    errors = metrics(tmp_path / "run", "valid_force_mae")
    assert errors[-1] < 0.5 * errors[0]
    tuned = Potential.load(tmp_path / "run/best.mlip")
    assert tuned.numbers == [6, 14]
    assert tuned.settings["zbl_outer"] == [2] * 4


def test_its_own_repulsion_is_not_added_to_the_wall():
    with pytest.raises(MLIPError, match="second repulsion"):
        Potential.create("nep", {"shortest": 1.4, "zbl_outer": 2}, [14])
