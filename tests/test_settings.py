"""How options reach mlip-train: defaults, YAML, the command line and a checkpoint."""

import json
import re
import shutil

import pytest
from support import message, mlip

QUICK = "--preset", "fast", "--epochs", 1


def resolved(run_folder):
    lines = (run_folder / "config.yaml").read_text().splitlines()
    return {key: json.loads(value) for key, value in (line.split(": ", 1) for line in lines)}


@pytest.fixture
def files(data, tmp_path):
    for name in "train", "a", "b", "c":
        shutil.copy(data / "test.xyz", tmp_path / f"{name}.xyz")
    return tmp_path


def test_the_help_shows_the_defaults_that_a_run_uses(files):
    mlip("train", "train.xyz", "--epochs", 1, folder=files)
    used = resolved(files / "train_run")
    entries = re.split(r"\n  (?:-\w, )?--", mlip("train", "--help").stdout)
    sentences = [" ".join(entry.split()) for entry in entries]
    matches = [re.match(r"(\S+) .*The default is (\S+)\.(?!\S)", entry) for entry in sentences]
    shown = dict(match.groups() for match in matches if match)
    compared = shown.keys() & used.keys() - {"warm-up"}  # which a short run cuts
    assert {"preset", "seed", "virial-weight", "batch-atoms", "device"} <= compared
    for name in compared:
        assert used[name] == (shown[name] if isinstance(used[name], str) else float(shown[name]))


@pytest.mark.parametrize("option, row", [("--test", "Test"), ("--valid", "Validation")])
def test_files_may_be_repeated_and_a_resumed_run_keeps_them(files, option, row):
    first = mlip("train", "train.xyz", option, "a.xyz", option, "b.xyz", *QUICK, folder=files).stdout
    again = mlip("train", "train.xyz", "--epochs", 2, folder=files).stdout
    for output in first, again:
        assert re.findall(rf"^{row} +(?:\S*/)?(\w)\.xyz: 8 frames", output, re.MULTILINE) == ["a", "b"]
        assert re.search(rf"{row} errors.*?all +(\d+)", output, re.DOTALL)[1] == "16"


def test_files_on_the_command_line_replace_those_of_the_yaml(files):
    (files / "run.yaml").write_text("data: train.xyz\ntest: [a.xyz, b.xyz]\nvalid: [a.xyz, b.xyz]")
    mlip("train", "--config", "run.yaml", "--test", "c.xyz", *QUICK, folder=files)
    used = resolved(files / "train_run")
    assert used["test"] == [str(files / "c.xyz")]
    assert used["valid"] == [str(files / "a.xyz"), str(files / "b.xyz")]


@pytest.mark.parametrize("start", ["train.xyz --test", "train.xyz --valid", "--config run.yaml --test"])
def test_a_file_after_held_out_ones_is_not_trained_on(files, start):
    (files / "run.yaml").write_text("data: train.xyz")
    done = mlip("train", *start.split(), "a.xyz", "b.xyz", *QUICK, folder=files, check=False)
    assert "b.xyz would be trained on" in message(done)


@pytest.mark.parametrize("program", ["train", "deploy", "eval", "pack", "convert", "import"])
def test_each_option_is_explained_in_sentences(program):
    shown = mlip(program, "--help").stdout
    entries = re.findall(r"^  -.*(?:\n   .*)*", shown, re.MULTILINE)
    assert len(entries) >= 5
    for entry in entries:
        explanation = " ".join(re.split(r"\s{2,}", entry.strip())[1:])
        assert re.fullmatch(r"[A-Z][a-z]+ .+\.", explanation), entry


@pytest.mark.parametrize("spelling", ["-config run.yaml", "--CONFIG=run.yaml"])
def test_the_yaml_is_read_however_its_option_is_spelled(files, spelling):
    (files / "run.yaml").write_text("seed: 7")
    mlip("train", "train.xyz", *spelling.split(), *QUICK, folder=files)
    assert resolved(files / "train_run")["seed"] == 7


@pytest.mark.parametrize(
    "command",
    [
        "train train.xyz -o one --out two",
        "train train.xyz --energy-key E --energy-key energy",
        "pack a.xyz -o one.h5 --output=two.h5",
        "deploy run -o one.mlip --elements Si --elements C",
        "convert a.xyz -o one.xyz -o two.xyz",
        "convert a.xyz -o one.xyz --forces-key F --forces-key forces",
        "import model.pt -o one.mlip -o two.mlip",
    ],
)
def test_a_second_file_or_list_does_not_replace_the_first(files, command):
    assert "is given twice" in message(mlip(*command.split(), folder=files, check=False))


def test_the_training_files_may_come_last(files):
    assert (
        "Training   train.xyz" in mlip("train", *QUICK, "--test", "a.xyz", "train.xyz", folder=files).stdout
    )
