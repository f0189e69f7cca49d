"""A run that is stopped, killed or starved goes on as if it never was."""

import os
import random
import resource
import shutil
import signal
import subprocess
import time

import h5py
import numpy as np
import pytest
from support import BIN, ROOT, errors, launcher, message, metrics, mlip, weights

OPTIONS = (
    "--preset fast --channels 8 --cutoff 4 --batch-atoms 128 --set hidden=16 --learning-rate 0.002".split()
)
KILLS = int(os.environ.get("MLIP_TEST_KILLS", "6"))  # on each number of ranks


@pytest.fixture
def train(data, tmp_path):
    def finish(out, *options, epochs=4, files=("train.xyz", "lone.xyz"), **settings):
        options = [*OPTIONS, "--epochs", epochs, "-o", out, *options]
        return mlip("train", *(data / name for name in files), *options, folder=tmp_path, **settings)

    return finish


@pytest.fixture
def start(data, tmp_path):
    started = []

    def begin(out, *options, ranks=1, epochs=100000, **settings):
        """Returns once it has begun to train."""
        words = [
            BIN / "mlip-train",
            data / "train.xyz",
            data / "lone.xyz",
            *OPTIONS,
            "--epochs",
            epochs,
            "-o",
            out,
        ]
        command = list(map(str, [*launcher(ranks), *words, *options]))
        started.append(
            subprocess.Popen(
                command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **settings
            )
        )
        assert any(line.startswith("Progress") for line in started[-1].stdout)
        return started[-1]

    yield begin
    for process in started:
        process.kill()


def trainers_in(folder):
    found = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        try:
            if os.readlink(f"/proc/{pid}/cwd") == str(folder) and os.readlink(f"/proc/{pid}/exe").endswith(
                "mlip-train"
            ):
                found.append(int(pid))
        except OSError:
            continue
    return found


def assert_same_run(a, b):
    np.testing.assert_array_equal(weights(a), weights(b))
    assert metrics(a, "valid_loss") == metrics(b, "valid_loss")
    assert metrics(a, "train_force_mae") == pytest.approx(metrics(b, "train_force_mae"), rel=1e-6)
    with h5py.File(a / "checkpoint.h5") as first, h5py.File(b / "checkpoint.h5") as second:
        for part in "weights", "average", "momentum", "variance", "preconditioner", "state":
            np.testing.assert_array_equal(first[part], second[part])


@pytest.mark.parametrize(
    "options", ["", "--optimizer adamw --precision fp16 --schedule plateau --period 1 --patience 3"]
)
def test_stops_in_mid_epoch(train, tmp_path, options):
    train("whole", *options.split(), epochs=2, files=["test.xyz"])
    stops = 0
    while (
        done := train("broken", *options.split(), "--max-time", 0, epochs=2, files=["test.xyz"], check=False)
    ).returncode:
        assert done.returncode == 75
        stops += 1
    assert stops > 2
    assert_same_run(tmp_path / "whole", tmp_path / "broken")


@pytest.mark.parametrize("ranks", [1, 2])
def test_kills_at_random_moments(train, start, tmp_path, ranks):
    chance, epochs = random.Random(ranks), 4 * KILLS
    train("whole", epochs=epochs, ranks=ranks)
    longest = sum(metrics(tmp_path / "whole", "seconds")) / KILLS
    for kill in range(KILLS):
        process = start("broken", "--checkpoint-seconds", 0, epochs=epochs, ranks=ranks)
        time.sleep(chance.uniform(0, longest))
        os.kill(
            chance.choice(trainers_in(tmp_path) or [process.pid]) if kill % 2 else process.pid, signal.SIGKILL
        )
        process.wait()
        for _ in range(100):
            time.sleep(0.05 if trainers_in(tmp_path) else 0)
        assert not trainers_in(tmp_path)
    assert "Resuming" in train("broken", epochs=epochs, ranks=ranks).stdout
    assert_same_run(tmp_path / "whole", tmp_path / "broken")
    assert not list((tmp_path / "broken").glob("*.part"))


@pytest.mark.parametrize("name, ranks", [("SIGUSR1", 1), ("SIGTERM", 1), ("SIGINT", 1), ("SIGUSR1", 2)])
def test_a_signal_saves_and_exits(start, tmp_path, name, ranks):
    process = start("run", ranks=ranks)
    next(line for line in process.stdout if line.startswith("epoch 1/"))
    process.send_signal(getattr(signal, name))
    assert "The same command goes on" in process.communicate()[0]
    assert process.returncode == 75
    assert metrics(tmp_path / "run", "epoch")


def test_a_full_disk_keeps_the_last_checkpoint(train, start, tmp_path):
    def small_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (10000, 10000))

    train("whole")
    train("broken", "--max-time", 0, check=False)
    process = start("broken", epochs=4, preexec_fn=small_disk)
    assert "checkpoint.h5: cannot write it" in process.communicate()[0]
    assert process.returncode == 1
    assert "Resuming   after step 2" in train("broken").stdout
    assert_same_run(tmp_path / "whole", tmp_path / "broken")


def test_other_ranks_and_more_epochs(train, tmp_path):
    train("whole", "--optimizer", "adamw")
    train("moved", "--optimizer", "adamw", "--max-time", 0, "--shard", "weights", ranks=3, check=False)
    train("moved", ranks=2)
    assert metrics(tmp_path / "moved", "valid_loss") == pytest.approx(
        metrics(tmp_path / "whole", "valid_loss"), rel=1e-3
    )
    before = metrics(tmp_path / "moved", "valid_loss")
    train("moved", epochs=8)
    after = metrics(tmp_path / "moved", "valid_loss")
    assert after[:4] == before and len(after) == 8 and after[-1] < before[-1]


def test_what_is_refused_changes_nothing(train, start, tmp_path):
    train("run", epochs=1)
    before = {path: path.read_bytes() for path in (tmp_path / "run").iterdir()}
    assert "--seed is 5, but was 1" in message(train("run", "--seed", 5, check=False))
    assert "--cutoff is 4.5, but was 4" in message(train("run", "--cutoff", 4.5, check=False))
    assert "but was not given" in message(train("run", "--init", "run/best.mlip", check=False))
    assert "training data has changed" in message(train("run", files=["train.xyz"], check=False))
    assert {path: path.read_bytes() for path in (tmp_path / "run").iterdir()} == before

    start("run")
    assert "another job is training in this folder" in message(train("run", check=False))
    (tmp_path / "other").mkdir()
    (tmp_path / "other/best.mlip").write_text("precious")
    assert "would overwrite" in message(train("other", check=False))


def test_a_corrupt_checkpoint_is_named(train, tmp_path):
    train("run", epochs=1)
    content = bytearray((path := tmp_path / "run/checkpoint.h5").read_bytes())
    with h5py.File(path) as file:
        content[file["momentum"].id.get_chunk_info(0).byte_offset + 40] ^= 1
    path.write_bytes(content)
    assert "checkpoint.h5: cannot read momentum: the file is corrupt" in message(train("run", check=False))


def test_released_formats_open(tmp_path):
    """tests/formats/ has a file of each released version. These values must never change."""
    shutil.copytree(ROOT / "tests/formats", tmp_path, dirs_exist_ok=True)
    found = errors(tmp_path / "potential_v1.mlip", tmp_path / "dataset_v1.h5")
    assert [found[key] for key in ("frames", "energy_mae", "force_mae", "stress_mae")] == pytest.approx(
        [8, 0.06459359, 0.4362771, 0.04211096], rel=1e-4
    )
    (tmp_path / "run").mkdir()
    shutil.copy(tmp_path / "checkpoint_v1.h5", tmp_path / "run/checkpoint.h5")
    assert "with 5 epochs finished" in mlip("train", "dataset_v1.h5", "-o", "run", folder=tmp_path).stdout
    assert errors(tmp_path / "run/best.mlip", tmp_path / "dataset_v1.h5") == found
    mlip("train", "dataset_v1.h5", "-o", "run", "--epochs", 10, folder=tmp_path)
    assert errors(tmp_path / "run/best.mlip", tmp_path / "dataset_v1.h5")["force_mae"] < found["force_mae"]
