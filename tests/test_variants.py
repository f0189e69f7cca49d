"""A training whose GPUs choose among the variants of their kernels, on the emulation."""

import json
import re

import h5py
import numpy as np
from support import GPU, mlip, weights

OPTIONS = (
    "--preset fast --layers 1 --channels 8 --l-max 1 --cutoff 3 --epochs 1 --batch-atoms 128 "
    "--device cuda --shard weights"
).split()
RANKS = 2


def test_a_resumed_run_keeps_its_variants(data, tmp_path):
    """Each seed of the timing has a cache of its own."""

    def train(out, timing, *stop):
        env = {
            "MLIP_CUDA_VARIANTS": "",
            "MLIP_CUDA_TUNING_SECONDS": "1e6",
            "XDG_CACHE_HOME": str(tmp_path / f"cache{timing}"),
            "EMULATED_TIMING": str(timing),
        }
        arguments = [data / "test.xyz", *OPTIONS, "-o", out, *stop]
        done = mlip("train", *arguments, folder=tmp_path, ranks=RANKS, env=GPU | env, check=False)
        assert done.returncode == (75 if stop else 0), done.stderr
        return re.search(r"Device .* with the variants (\w+:\d+)", done.stdout)[1]

    first = train("whole", 1)
    assert train("broken", 1, "--max-time=0") == first
    with h5py.File(tmp_path / "broken/checkpoint.h5") as checkpoint:
        assert json.loads(checkpoint["variants"][:].tobytes()) == [first] * RANKS
    assert train("broken", 2) == first
    np.testing.assert_array_equal(weights(tmp_path / "whole"), weights(tmp_path / "broken"))
    assert train("other", 2) != first
    assert not np.array_equal(weights(tmp_path / "whole"), weights(tmp_path / "other"))
