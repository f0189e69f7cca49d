"""The emulated GPU shows the mistakes that a real one would punish."""

import numpy as np
import pytest
from support import ROOT, run

PROBES = ROOT / "build/emulated/probes"


def written_by(kernel, **env):
    """By block and thread."""
    return np.array(run(PROBES, kernel, env=env).stdout.split(), dtype=float).reshape(8, 64)


def test_a_barrier_orders_shared_memory():
    assert (written_by("reverse") == np.arange(64)[::-1]).all()


def test_without_a_barrier_either_warp_may_read_garbage():
    garbage = np.isnan(written_by("no_barrier"))
    assert (garbage.sum(axis=1) == 32).all()
    assert garbage[:, 0].any() and garbage[:, 63].any()


def test_the_order_of_blocks_follows_a_seed():
    orders = [list(np.argsort(written_by("arrival", EMULATED_ORDER=seed)[:, 0])) for seed in "112"]
    assert orders[0] == orders[1] != orders[2]


def test_shuffles_stay_in_their_segments():
    lane = np.arange(64) % 32
    from_third = lane // 8 * 8 + 3
    from_below = np.where(lane % 8 >= 2, lane - 2, lane)
    alike = np.where(lane % 5 < 2, 7, 6)
    assert (written_by("shuffles") == 10000 * from_third + 100 * from_below + alike).all()


@pytest.mark.parametrize(
    "kernel, words",
    [
        ("early_return", "ended or diverged"),
        ("two_barriers", "ended or diverged"),
        ("misaligned_load", "misaligned"),
        ("misaligned_store", "misaligned"),
    ],
)
def test_misuse_aborts(kernel, words):
    assert words in run(PROBES, kernel, check=False).stderr
