"""What `make gpu-estimate` counts, on kernels whose counts are known by hand, and on a whole small model."""

import ctypes as c

import numpy as np
import pytest
from cuda.estimate import estimate
from mlip_native.potential import Potential
from support import ROOT, run

pytestmark = pytest.mark.skipif(not estimate.LIBRARY.exists(), reason="there is no nvcc")
X = np.arange(4096, dtype=np.float32)
LINE, SECTOR = 128, 32


class Arguments(c.Structure):
    _fields_ = [("x", c.c_void_p), ("y", c.c_void_p), ("n", c.c_int)]


@pytest.fixture(scope="module")
def launch(tmp_path_factory):
    """Runs a kernel of known.cu on X, and gives its record and y. With `growth`, X is a growing array."""
    cubin = tmp_path_factory.mktemp("estimate") / "known.cubin"
    run("nvcc", "-cubin", "-arch=sm_90", ROOT / "tests/cuda/estimate/known.cu", "-o", cubin)
    gpu = estimate.device()
    module, stream = c.c_void_p(), c.c_void_p()
    gpu.cuModuleLoadData(c.byref(module), cubin.read_bytes())
    gpu.cudaStreamCreateWithFlags(c.byref(stream), 0)

    def copy(to, source):
        gpu.cudaMemcpyAsync(to, source, c.c_size_t(X.nbytes), 0, stream)
        gpu.cudaStreamSynchronize(stream)

    def upload(values):
        array = c.c_void_p()
        gpu.cudaMalloc(c.byref(array), c.c_size_t(X.nbytes))
        copy(array, values.ctypes)
        return array

    def launch(name, n=1, blocks=1, growth=0, times=1):
        kernel, y = c.c_void_p(), np.zeros_like(X)
        gpu.cuModuleGetFunction(c.byref(kernel), module, name.encode())
        gpu.estimate_set_growth(growth)
        arguments = Arguments(upload(X), upload(y), n)
        for _ in range(times):
            gpu.cuLaunchKernel(kernel, blocks, 1, 1, 64, 1, 1, 0, stream, c.byref(c.pointer(arguments)), None)
        copy(y.ctypes, c.c_void_p(arguments.y))
        return estimate.take_launches()[-1], y

    return launch


def test_a_warp_issues_a_loop_that_one_lane_takes(launch):
    (short, _), (long, y) = launch("loop", 10), launch("loop", 30)
    assert long["instructions"] - short["instructions"] == 20 * 7
    assert y[:2] == pytest.approx([(1 - 0.5**0.5) / 2, 0])  # where x = x² + 1/8


@pytest.mark.parametrize("apart, lines, sectors", [(1, 4, 16), (2, 8, 32), (8, 32, 32)])
def test_lines_and_sectors_of_a_warp(launch, apart, lines, sectors):
    counts, y = launch("gather", apart)
    np.testing.assert_array_equal(y[:64], X.reshape(-1, 4).sum(1)[::apart][:64])
    assert (counts["loads"], counts["stores"]) == (2, 2)
    assert counts["l1_bytes"] == 2 * (lines + 1) * LINE
    assert counts["l2_bytes"] == counts["hbm_bytes"] == 2 * (sectors * SECTOR + LINE)


def test_blocks_share_only_weights_in_l1(launch):
    read, written = 64 * 16, 3 * 64 * 4
    assert launch("gather", blocks=3)[0]["l2_bytes"] == read + written
    counts, _ = launch("gather", blocks=3, growth=10)
    assert counts["loads"] == 10 * 6
    assert counts["l2_bytes"] == 10 * (3 * read + written)
    assert counts["hbm_bytes"] == 10 * (read + written)


def test_l2_keeps_what_fits_at_the_real_size(launch):
    touched = 64 * 16 + 64 * 4
    assert launch("gather", growth=30_000, times=2)[0]["hbm_bytes"] == 0  # 38 MB
    assert launch("gather", growth=60_000, times=2)[0]["hbm_bytes"] == 60_000 * touched  # 77 MB


@pytest.mark.parametrize("apart, passes", [(1, 1), (3, 1), (4, 4), (32, 32)])
def test_barriers_and_conflicts_of_banks(launch, apart, passes):
    counts, y = launch("swap", apart)
    np.testing.assert_array_equal(y[:64], np.roll(X[:64], 32))
    assert counts["shared"] == 4
    assert counts["l1_bytes"] == (4 + 4 * passes) * LINE


def test_shuffles_and_atomics(launch):
    counts, y = launch("sum")
    np.testing.assert_array_equal(y.view(np.int64)[:8], X[:64].reshape(8, 8).sum(1))
    assert (counts["shuffles"], counts["atomics"], counts["spilled"]) == (6, 8, 0)


def test_spills(launch):
    counts, y = launch("spill", 3)
    np.testing.assert_array_equal(y[:64], X[3:67] + 3)
    assert counts["registers"] == 32
    assert counts["spilled"] >= 4 * (40 - 32)
    assert counts["local"] > 0


def test_a_floor_is_each_launch_at_its_slowest_resource(launch):
    gather, _ = launch("gather", growth=3000)
    swap, _ = launch("swap", 32, times=2)
    assert [estimate.bound(gather), estimate.bound(swap)] == ["HBM", "L1"]
    assert estimate.floor([gather]) == pytest.approx(3000 * 1280 / 3e12, rel=1e-5, abs=0)
    assert estimate.floor([swap, swap]) == pytest.approx(2 * 132 / (132 * 1.755e9), rel=1e-5, abs=0)


def test_the_compiled_code_of_a_training_step_equals_the_cpu(monkeypatch):
    monkeypatch.setenv("MLIP_CUDA_LIBRARY", str(estimate.LIBRARY))
    potential = Potential.create("acenet", {"r_max": 4, "layers": 1, "l_max": 1, "channels": 8}, [14])
    atoms = estimate.silicon().repeat(2)
    atoms.rattle(0.03, seed=1)
    found = estimate.estimate("small", potential, atoms, "training", 640)
    assert found.difference < 1e-4
    assert found.edges == 16
    assert estimate.total(found.growing, "atomics") > 0
    assert estimate.floor(found.fixed) > 0  # the tables are filled
