"""Runs that skip the set-up with `pre no` are right, or stop with a message."""

import pytest

FIRST = "fix md all nve\nrun 10\n"
AGAIN = "\nrun 3 pre no"
COEFF = "pair_coeff * * {0} Si C"


@pytest.mark.parametrize(
    "change",
    [
        COEFF,
        "pair_style mlip",
        "pair_style zero 3\npair_style mlip",
        "pair_style zero 3\npair_style mlip\n" + COEFF,
        "pair_style hybrid mlip\npair_coeff * * mlip {0} Si C",
        "neigh_modify delay 100\ngroup gone id 1:9\ndelete_atoms group gone",
    ],
)
def test_what_needs_a_new_setup_says_so(deck, crystal, change):
    assert 'leave out "pre no"' in deck.fails(crystal, FIRST + change.format(deck.potential) + AGAIN)


@pytest.mark.parametrize(
    "change, ranks",
    [
        ("write_restart saved", 2),
        (COEFF + "\nwrite_data saved", 1),
        ("displace_atoms all random 0.001 0.001 0.001 1 units box", 1),
        ("group gone id 1:9\ndelete_atoms group gone", 1),
        ("minimize 0 1e-3 3 30\nrun 0", 1),
    ],
)
def test_what_does_not_is_right(deck, crystal, change, ranks):
    drift = "velocity all set 30 20 10 units box\n"
    deck.run(crystal, drift + FIRST + change.format(deck.potential) + AGAIN, ranks=ranks)
    deck.check()
