"""Ranks, sharding, precision, schedules and losses."""

import itertools

import ase.io
import numpy as np
import pytest
from mlip_native import Potential
from support import SMALL_MODELS, errors, message, metrics, mlip, predict, weights

SHARDS, PRECISIONS = ["none", "optimizer", "gradients", "weights"], ["fp32", "tf32", "bf16", "fp16"]
TINY = f"{SMALL_MODELS['acenet']} --cutoff 4"


@pytest.fixture
def train(data, tmp_path):
    numbers = itertools.count()

    def folder_of(options, file="test.xyz", **settings):
        out = tmp_path / str(next(numbers))
        folder_of.output = mlip(
            "train", data / file, data / "lone.xyz", *options.split(), "-o", out, **settings
        ).stdout
        return out

    return folder_of


@pytest.mark.parametrize("epochs, momentum", [(2, 0.95), (125, 0.99), (1000, 0.995)])
def test_the_momentum_grows_with_the_run_and_a_resumed_run_keeps_it(data, tmp_path, epochs, momentum):
    """An epoch has eight steps."""
    words = data / "test.xyz", *TINY.split(), "--valid-fraction=0", "--batch-atoms=1", "--max-time=0"
    for longer in 0, 500:
        mlip("train", *words, "--epochs", epochs + longer, "-o", tmp_path / "run", check=False)
        assert f"momentum: {momentum}\n" in (tmp_path / "run/config.yaml").read_text()


@pytest.mark.parametrize(
    "ranks, options",
    [
        *((2, f"--shard {shard}") for shard in SHARDS),
        (5, ""),
        (1, "--pass-atoms 64"),
        (1, "--threads 2"),
        (2, "--pass-atoms 1 --shard weights"),
    ],
)
def test_any_division_of_a_batch_gives_the_same(train, ranks, options):
    """Seven frames in batches of three: the last is short, and with five ranks some have none."""
    common = f"{TINY} --epochs 4 --batch-atoms 200 --optimizer adamw --weight-decay 0.1 --clip 1"
    one, divided = train(common), train(f"{common} {options}", ranks=ranks)
    np.testing.assert_allclose(weights(divided), weights(one), atol=2e-5)
    for column in "train_loss", "train_force_mae", "valid_loss", "valid_energy_mae":
        assert metrics(divided, column) == pytest.approx(metrics(one, column), rel=1e-4)
    assert Potential.load(divided / "best.mlip").provenance["errors"]["train"]["frames"] == 7
    assert ("too few to feed" in train.output) == (ranks > 1)


# Every pair of model, precision and sharding, and CGCNN with fp16 at each stage.
@pytest.mark.parametrize("model", SMALL_MODELS)
def test_models_precisions_and_sharding(train, model):
    common = f"{SMALL_MODELS[model]} --cutoff 3.2 --epochs 3 --batch-atoms 128 --learning-rate 0.01"
    expected = metrics(train(common), "valid_loss")
    offset = list(SMALL_MODELS).index(model)
    pairs = {(precision, SHARDS[(k + offset) % 4]) for k, precision in enumerate(PRECISIONS)}
    for precision, shard in sorted(pairs | {("fp16", shard) for shard in SHARDS if model == "cgcnn"}):
        found = metrics(train(f"{common} --precision {precision} --shard {shard}", ranks=2), "valid_loss")
        # SOAP's first bases are arbitrary where a covariance is singular, so rounding parts runs a little.
        assert found == pytest.approx(expected, rel=0.1), (precision, shard)


def test_precision_is_applied(train):
    exact, *rounded = (
        weights(train(f"{TINY} --epochs 2 --optimizer adamw --precision {p}")) for p in PRECISIONS
    )
    tf32, bf16, fp16 = (np.abs(each - exact).mean() for each in rounded)
    assert 0 < max(tf32, fp16) < bf16 < 1e-3 and min(tf32, fp16) > 0


def test_fp16_scales_its_loss_down_until_it_fits(train):
    """A higher scale is tried after 200 steps, which are ten epochs, and that may cost one more step."""
    run = train(f"{TINY} --epochs 30 --precision fp16 --type-weight 300K=1e5 --learning-rate 0.01")
    skipped = metrics(run, "skipped_steps")
    assert skipped[9] > 2 and skipped[-1] - skipped[-10] <= 1
    assert f"Skipped {skipped[-1]:.0f} steps" in train.output
    assert metrics(run, "train_loss")[-1] < 0.5 * metrics(run, "train_loss")[0]


def test_a_frame_whose_gradient_overflows_is_skipped(train, data, tmp_path):
    frames = ase.io.read(data / "test.xyz", ":")
    frames[0].info = {"config_type": "heavy", "config_weight": 1e12}
    ase.io.write(tmp_path / "huge.xyz", frames)
    run = train(
        f"{TINY} --epochs 5 --loss l2 --type-weight heavy=1e12 --valid {data}/test.xyz --set energy_scale=1",
        file=tmp_path / "huge.xyz",
    )
    assert metrics(run, "skipped_steps") == [1, 2, 3, 4, 5]
    assert metrics(run, "valid_loss")[-1] < metrics(run, "valid_loss")[0]


def test_sharding_saves_memory(train):
    options = "--model painn --channels 128 --cutoff 2 --epochs 1 --optimizer adamw --shard"
    sizes = [metrics(train(f"{options} {shard}", ranks=3), "memory_bytes")[0] for shard in SHARDS]
    assert (np.diff(sizes) < 0).all()


@pytest.mark.parametrize(
    "options, expected",
    [
        ("linear", lambda t: 1 - t / 10),
        ("cosine", lambda t: np.cos(np.pi * t / 20) ** 2),
        ("cosine --period 4", lambda t: np.cos(np.pi * (t % 4) / 8) ** 2),
        (
            "one-cycle",
            lambda t: np.where(
                t < 3, 1 - 0.96 * np.cos(np.pi * t / 6) ** 2, np.cos(np.pi * (t - 3) / 14) ** 2
            ),
        ),
        ("step --period 3 --decay 0.1", lambda t: 0.1 ** (t // 3)),
    ],
)
def test_schedules(train, options, expected):
    run, epochs = (
        train(f"{TINY} --epochs 10 --batch-atoms 999 --warm-up 2 --learning-rate 0.01 --schedule {options}"),
        np.arange(10),
    )
    np.testing.assert_allclose(
        metrics(run, "learning_rate"), 0.01 * expected(epochs) * np.minimum(1, (epochs + 1) / 2), rtol=1e-6
    )


def test_a_plateau_cuts_the_rate_and_then_stops_the_run(train, data, tmp_path):
    frames = ase.io.read(data / "test.xyz", ":")
    for atoms in frames:
        atoms.calc.results["forces"] *= -1
    ase.io.write(tmp_path / "opposite.xyz", frames)
    options = (
        f"--valid {tmp_path}/opposite.xyz --energy-weight 0 --warm-up "
        "0 --trust-labels --schedule plateau --period 2 --patience 5"
    )
    run = train(f"{TINY} --epochs 100 {options}", ranks=2)
    losses, rates = metrics(run, "valid_loss"), metrics(run, "learning_rate")
    assert len(losses) == np.argmin(losses) + 6 < 100
    assert rates[-5:] == pytest.approx(rates[-6] * np.array([1, 1, 0.5, 0.5, 0.25]))
    assert "Stopped early" in train.output


@pytest.mark.parametrize(
    "loss, rho",
    [
        ("norm", lambda x: np.hypot(x, 1e-3)),
        ("l2", np.square),
        ("huber --huber-delta 2", lambda x: np.where(x < 2, x * x / 4, x - 1)),
    ],
)
def test_losses_and_their_weights(train, data, tmp_path, loss, rho):
    frames = ase.io.read(data / "test.xyz", ":")
    frames[0].info["config_weight"] = 3
    ase.io.write(tmp_path / "valid.xyz", frames)
    run = train(
        f"{TINY} --epochs 1 --loss {loss} --valid {tmp_path}/valid.xyz "
        "--type-weight 2400K=0.25 --energy-weight 0 --virial-weight 0"
    )
    predicted = predict(run / "best.mlip", frames, tmp_path)
    each = [
        rho(np.linalg.norm(a.get_forces() - b.get_forces(), axis=1)).mean()
        for a, b in zip(frames, predicted, strict=True)
    ]
    factors = [
        a.info.get("config_weight", 1) * (0.25 if a.info["config_type"] == "2400K" else 1) for a in frames
    ]
    assert metrics(run, "valid_loss")[0] == pytest.approx(np.mean(np.multiply(each, factors)), rel=1e-5)


def test_more_tasks_than_mpi_sees(data, tmp_path):
    done = mlip("train", data / "test.xyz", folder=tmp_path, env={"SLURM_STEP_NUM_TASKS": "4"}, check=False)
    assert done.returncode == 1
    assert "4 tasks were started, but MPI sees 1" in done.stderr


def test_a_bad_frame_on_one_rank_stops_all(data, tmp_path):
    frames = ase.io.read(data / "test.xyz", ":")
    frames[-1].positions[1] = frames[-1].positions[0]
    ase.io.write(tmp_path / "bad.xyz", frames)
    done = mlip(
        "train", "bad.xyz", "--cutoff", 4, "--valid-fraction", 0, folder=tmp_path, ranks=2, check=False
    )
    assert done.returncode == 1
    assert done.stderr.count("(frame 8): atoms 1 and 2 are on the same spot") == 1


def test_yaml(data, tmp_path):
    settings = (
        f"data: [{data}/test.xyz]\r\nPreset: fast\r\n\r\nepochs: 9\r\n"
        f"learning_rate: 5e-3 # high\r\nset: {{hidden: 16, radial_hidden: [8, 8]}}\r\n"
    )
    (tmp_path / "a.yaml").write_text(settings)
    mlip("train", "--epochs", 2, "--config", "a.yaml", "-o", "a", folder=tmp_path)
    assert len(metrics(tmp_path / "a", "epoch")) == 2
    assert Potential.load(tmp_path / "a/best.mlip").settings["radial_hidden"] == [8, 8]
    mlip("train", "--config", "a/config.yaml", "-o", "again", folder=tmp_path)
    np.testing.assert_array_equal(weights(tmp_path / "again"), weights(tmp_path / "a"))
    assert errors(tmp_path / "a/best.mlip", data / "test.xyz")["frames"] == 8

    (tmp_path / "b.yaml").write_text(settings.replace("epochs", "epocs"))
    assert "b.yaml:4: there is no key epocs; did you mean epochs?" in message(
        mlip("train", "--config", "b.yaml", folder=tmp_path, check=False)
    )


def test_the_default_batch_feeds_every_rank_and_a_resumed_run_keeps_it(data, tmp_path):
    command = "train", data / "train.xyz", "--preset", "fast", "-o", tmp_path / "run", "--epochs"
    first = mlip(*command, 1, ranks=3).stdout
    assert "batches of 384 atoms" in first and "too few" not in first
    assert "batches of 384 atoms" in mlip(*command, 2).stdout
