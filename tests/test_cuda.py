"""The programs and the pair style on the emulated GPU, and what the real compilers make of the kernels."""

import re

import ase.io
import h5py
import numpy as np
import pytest
from ase.calculators.singlepoint import SinglePointCalculator
from support import GPU, ROOT, message, metrics, mlip, run, thermo, weights

needs_nvcc = pytest.mark.skipif(not (ROOT / "build/cuda/report").exists(), reason="there is no nvcc")
OF_EACH_MODEL = [
    "mace_omat",
    "sevennet_xplor",
    "allegro_folded",
    "schnet",
    "painn",
    "aimnet2",
    "cgcnn",
    "nep_zbl",
    "dpa4c",
]
ON_GPU = "pair_style mlip device cuda\npair_coeff * * {0} Si C"  # `auto` would fall back on the CPU
HOT_MD = "velocity all create 3000 1 loop geom\nfix md all nve\nneigh_modify every 3 check no\nrun 7"


def test_training_follows_the_cpu(data, tmp_path):
    losses = {}
    for device in "cpu", "cuda":
        options = (
            "--preset fast --cutoff 4 --epochs 3 --optimizer adamw "
            f"--learning-rate 0.003 --device {device} --out {device}"
        ).split()
        output = mlip("train", data / "test.xyz", *options, folder=tmp_path, env=GPU).stdout
        assert f"Device     {device}" in output
        losses[device] = metrics(tmp_path / device, "valid_loss")
    assert losses["cuda"] == pytest.approx(losses["cpu"], rel=1e-3)
    forces = metrics(tmp_path / "cuda", "valid_force_mae")
    assert forces[-1] < 0.9 * forces[0]


@pytest.mark.parametrize(
    "shard, precision, optimizer",
    [("optimizer", "tf32", "soap"), ("gradients", "bf16", "adamw"), ("weights", "fp16", "adamw")],
)
def test_a_run_moves_from_the_cpu_to_two_gpus(data, tmp_path, shard, precision, optimizer):
    """SOAP would amplify the coarser roundings until the result depended on the processor. So would the
    corner of the default loss, where a rounding can turn one frame's gradient round."""
    options = [
        data / "test.xyz",
        *"--preset fast --cutoff 4 --epochs 4 --batch-atoms 128 --learning-rate 0.002 --loss l2".split(),
        f"--optimizer={optimizer}",
    ]
    mlip("train", *options, "-o", "cpu", folder=tmp_path)
    assert (
        mlip("train", *options, "-o", "gpu", "--max-time", 0, folder=tmp_path, check=False).returncode == 75
    )
    output = mlip(
        "train",
        *options,
        "-o",
        "gpu",
        "--shard",
        shard,
        "--precision",
        precision,
        folder=tmp_path,
        ranks=2,
        env=GPU,
    ).stdout
    assert "Device     cuda" in output
    # Eigenvectors of the first, singular covariances are arbitrary, so runs with SOAP part ways a little.
    assert metrics(tmp_path / "gpu", "valid_loss") == pytest.approx(
        metrics(tmp_path / "cpu", "valid_loss"), rel=0.05
    )


def test_a_resumed_run_is_the_same_bit_for_bit(data, tmp_path):
    """Frames of many sizes, so that each stop forgets batches that were larger than the next."""
    frames = ase.io.read(data / "test.xyz", ":")
    for size, atoms in zip([60, 9, 33, 12, 50, 20, 8, 40], frames, strict=True):
        forces = atoms.get_forces()[:size]
        del atoms[size:]
        atoms.calc = SinglePointCalculator(atoms, energy=-float(size), forces=forces)
    ase.io.write(tmp_path / "mixed.xyz", frames)

    def train(out, *more):
        options = "--preset fast --channels 8 --cutoff 4 --epochs 2 --batch-atoms 32 --device cuda".split()
        return mlip("train", "mixed.xyz", *options, "-o", out, *more, folder=tmp_path, env=GPU, check=False)

    assert train("whole").returncode == 0
    stops = 0
    while (done := train("broken", "--max-time", 0)).returncode:
        assert done.returncode == 75, done.stderr
        stops += 1
    assert stops > 2
    np.testing.assert_array_equal(weights(tmp_path / "whole"), weights(tmp_path / "broken"))


def test_evaluation_equals_the_cpu(potential, data, tmp_path):
    for device in "cpu", "cuda":
        mlip(
            "eval",
            potential,
            data / "test.xyz",
            "--device",
            device,
            "-o",
            f"{device}.xyz",
            folder=tmp_path,
            env=GPU,
        )
    on_gpu, on_cpu = (ase.io.read(tmp_path / name, ":") for name in ("cuda.xyz", "cpu.xyz"))
    assert len(on_cpu) == 8
    for found, expected in zip(on_gpu, on_cpu, strict=True):
        assert found.get_potential_energy() == pytest.approx(
            expected.get_potential_energy(), abs=1e-6 * len(found)
        )
        np.testing.assert_allclose(found.get_stress(), expected.get_stress(), rtol=0, atol=2e-6)
        # Each device rounds its own tables, whose slopes are forces of several eV/Å.
        np.testing.assert_allclose(found.get_forces(), expected.get_forces(), rtol=0, atol=3e-4)
        np.testing.assert_allclose(found.arrays["force_spread"], expected.arrays["force_spread"], rtol=3e-3)


@pytest.mark.parametrize("ranks", [1, 2, 3])
def test_md_with_lists_built_on_the_gpu(deck, crystal, ranks):
    output = deck.run(crystal * (3, 1, 1), HOT_MD, ranks=ranks, env=GPU).stdout
    deck.check()
    assert "Total # of neighbors = 0" in output and "FullNghs" not in output
    devices = re.findall(r"rank \d on .*GPU (\d) of 2", output)
    assert devices == ([] if ranks == 1 else ["0", "1", "0"][:ranks])


def test_md_with_the_lists_of_lammps(deck, crystal):
    commands = "group gone id 1\nneigh_modify exclude group gone all\n" + HOT_MD
    cpu = thermo(deck.run(crystal * (3, 1, 1), commands, ranks=2).stdout)
    gpu = thermo(deck.run(crystal * (3, 1, 1), commands, pair=ON_GPU, ranks=2, env=GPU).stdout)
    np.testing.assert_allclose(gpu["PotEng"], cpu["PotEng"], atol=2e-4, rtol=0)


@pytest.mark.parametrize(
    "env, way", [({}, "through the host"), ({"MLIP_CUDA_AWARE_MPI": "1"}, "from GPU memory")]
)
def test_a_rank_without_atoms(deck, crystal, env, way):
    """Nothing is exchanged, so MPI never meets the emulated GPU's memory, which it could not read."""
    crystal.set_cell([40, 40, 40])
    crystal.translate([6, 6, 6])
    done = deck.run(crystal, HOT_MD, before="processors 2 1 1", pair=ON_GPU, ranks=2, env=GPU | env)
    assert f"exchanging {way}" in done.stdout
    deck.check()


def test_a_rank_without_a_gpu_works_with_one_that_has(deck, crystal):
    deck.run(crystal)
    lmp = [ROOT / ".deps/bin/lmp", "-in", "deck.in", "-log", "none"]
    ranks = ["-np", 1, *lmp, ":", "-np", 1, "env", "EMULATED_GPUS=0", *lmp]
    output = run(ROOT / ".deps/bin/mpirun", *ranks, folder=deck.folder, env=GPU).stdout
    assert re.search(r"rank 0 on .*cuda.*\n.*rank 1 on .*cpu", output)
    deck.check()


def test_each_replica_picks_its_own_gpu(deck, crystal):
    deck.run(crystal)
    lmp = [ROOT / ".deps/bin/lmp", "-in", "deck.in", "-partition", "2x1"]
    run(ROOT / ".deps/bin/mpirun", "-np", 2, *lmp, folder=deck.folder, env=GPU)
    for replica in 0, 1:
        assert f"GPU {replica} of 2" in (deck.folder / f"log.lammps.{replica}").read_text()


@pytest.mark.parametrize(
    "env, words",
    [
        ({"CUDA_VISIBLE_DEVICES": ""}, "cannot use the device cuda: CUDA says"),
        ({"EMULATED_MEMORY": "1000000"}, "GPU 0: out of memory"),
        ({"EMULATED_FAULT": "1"}, "differs from the CPU"),
    ],
)
def test_failures_stop_every_rank(deck, crystal, env, words):
    assert words in deck.fails(crystal, pair=ON_GPU, ranks=2, env=GPU | env)


def test_auto_finds_a_fault_that_only_one_large_domain_shows(deck, crystal):
    atoms = crystal * (3, 1, 1)
    atoms.set_cell([120, 40, 40])
    atoms.translate([6, 6, 6])
    options = {"before": "processors 2 1 1", "ranks": 2, "env": GPU | {"EMULATED_COPY_LIMIT": "4096"}}
    assert "on a part of this job's atoms" in deck.fails(atoms, **options)


def checkpoint_of(folder):
    """Its arrays, since a run that resumes writes the same ones into a new file."""
    with h5py.File(folder / "checkpoint.h5") as file:
        return {name: hash(file[name][()].tobytes()) for name in file}


def test_training_keeps_its_checkpoint_whatever_fails(data, tmp_path):
    def train(out, *more, **faults):
        options = "--preset fast --channels 8 --cutoff 4 --epochs 1 --trust-labels --device cuda".split()
        arguments = [data / "test.xyz", *options, "-o", out, *more]
        return mlip("train", *arguments, folder=tmp_path, env=GPU | faults, check=False)

    assert train("whole").returncode == 0
    assert train("broken", "--max-time", 0).returncode == 75
    saved = checkpoint_of(tmp_path / "broken")
    for faults, words in [
        ({"EMULATED_MEMORY": "35000000"}, "GPU 0: out of memory"),
        ({"EMULATED_COMPILER": "broken"}, "NVRTC cannot compile the potential's kernels"),
        ({"EMULATED_SOLVER": "absent"}, "SOAP on a GPU needs cuSOLVER"),
    ]:
        assert words in message(train("broken", **faults))
        assert checkpoint_of(tmp_path / "broken") == saved
    # Ever later, so in loading, in steps, and in writing the next checkpoint.
    for waits in range(1, 1000, 13):
        done = train("broken", "--max-time", 0, EMULATED_LOST_AFTER=str(waits))
        if done.returncode == 75:
            break
        assert "GPU 0: unspecified launch failure" in message(done)
        assert checkpoint_of(tmp_path / "broken") == saved
    assert waits > 20
    assert train("broken").returncode == 0
    np.testing.assert_array_equal(weights(tmp_path / "whole"), weights(tmp_path / "broken"))


def test_a_profile_times_each_launch(potential, data, tmp_path):
    profile = tmp_path / "profile.md"
    env = GPU | {"MLIP_CUDA_PROFILE": str(profile), "EMULATED_SOLVER": "absent"}
    mlip("eval", potential, data / "test.xyz", "--device", "cuda", env=env)
    rows = [line.strip("| ").split(" | ") for line in profile.read_text().splitlines()[2:] if line]
    assert {"find_edges", "kernel_0"} <= {row[0].split()[0] for row in rows}
    assert all(1000 <= float(row[2]) < 2000 for row in rows)  # µs, as the emulation has them
    assert sum(float(row[4]) for row in rows) == pytest.approx(100, abs=0.05 * len(rows))


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("MLIP_CUDA_LIBRARY", "./absent.so", "MLIP_CUDA_LIBRARY is ./absent.so"),
        ("MLIP_CUDA_TILE", "many", 'MLIP_CUDA_TILE is "many"'),
        ("MLIP_CUDA_PROFILE", "own.txt", "own.txt: it is not a profile"),
    ],
)
def test_a_wrong_variable_is_named(potential, data, tmp_path, name, value, words):
    (tmp_path / "own.txt").write_text("mine")
    done = mlip("eval", potential, data / "test.xyz", env=GPU | {name: value}, folder=tmp_path, check=False)
    assert words in message(done)
    assert (tmp_path / "own.txt").read_text() == "mine"


def test_a_pin_that_fits_no_kernels_is_announced(potential, data):
    env = GPU | {"MLIP_CUDA_VARIANTS": "0123456789abcdef:11,default"}
    assert "names other variants" in mlip("eval", potential, data / "test.xyz", env=env).stderr


def test_auto_needs_no_gpu_unless_one_was_allocated(potential, data):
    absent = GPU | {"EMULATED_GPUS": "0"}
    mlip("eval", potential, data / "test.xyz", env=absent)
    done = mlip("eval", potential, data / "test.xyz", env=absent | {"CUDA_VISIBLE_DEVICES": "0"}, check=False)
    assert "CUDA_VISIBLE_DEVICES gives this job a GPU, but it cannot be used" in done.stderr


def resources(log):
    """Registers and spilled bytes, by kernel and architecture."""
    pattern = r"entry function '(\w+)' for '(\w+)'.*?(\d+) bytes spill stores.*?Used (\d+) registers"
    return {
        (name, arch): (int(used), int(spilled))
        for name, arch, spilled, used in re.findall(pattern, log, re.DOTALL)
    }


@needs_nvcc
def test_no_kernel_spills(potential):
    logs = [path.read_text() for path in (ROOT / "build/cuda/cuda/kernels").glob("*.log")]
    logs += [run(ROOT / "build/cuda/report", potential, arch, "training").stdout for arch in (80, 90)]
    logs += [
        run(ROOT / "build/cuda/report", ROOT / f"tests/parity/stored/{name}.mlip", 90).stdout
        for name in OF_EACH_MODEL
    ]
    found = {
        (f"{k}/{name}", arch): use
        for k, log in enumerate(logs)
        for (name, arch), use in resources(log).items()
    }
    with open(ROOT / "build/cuda/registers.txt", "w") as report:
        for (name, arch), (used, spilled) in found.items():
            print(f"{arch:7}{used:4} registers{spilled:5} bytes spilled  {name}", file=report)
    assert len(found) > 100
    assert not [kernel for kernel, (_, spilled) in found.items() if spilled]
