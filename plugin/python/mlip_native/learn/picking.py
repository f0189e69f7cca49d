"""Picks the frames whose atoms are most like the unsure atoms of the whole exploration.

A sample of the atoms, the probes, is drawn in proportion to the square of their force spread. A probe's gap
is 1 - cos(angle) between its features and those of the most similar labelled atom of its element. Each next
frame is the one that closes the most of these gaps.

Every temperature that needs labels has as many probes. The spreads alone would give all to the hottest.
"""

import math
from collections.abc import Callable, Iterable

import numpy as np
from ase import Atoms
from numpy.random import Generator

from ..potential import Array
from .explore import Candidate, force_rms, force_spread

PROBES = 500  # for each temperature
FEW_PROBES = 50  # for one that stays within the data and the tolerance
# Frames that threaten a run are picked first, until the picks have filled this fraction of the places.
WRECKS_SHARE = 1 / 2
OUTLIERS_SHARE = 1 / 4

FeaturesOf = Callable[[Atoms], Array]


def _fractions(weights: Array) -> Array:
    positive = weights + np.finfo(float).tiny
    return np.asarray(positive / positive.sum())


def _probes_by_frame(candidates: list[Candidate], tolerance: float, random: Generator) -> Array:
    counts = np.zeros(len(candidates), int)
    for kelvin in sorted({each.kelvin for each in candidates}):
        places = [k for k, each in enumerate(candidates) if each.kelvin == kelvin]
        own = [candidates[k] for k in places]
        stays_within = not any(each.is_outside for each in own)
        is_served = stays_within and force_spread(own) < tolerance * force_rms(own)
        weights = np.array([np.sum(each.spreads**2) for each in own])
        counts[places] = random.multinomial(FEW_PROBES if is_served else PROBES, _fractions(weights))
    return counts


class Probes:
    def __init__(
        self, candidates: list[Candidate], tolerance: float, features_of: FeaturesOf, random: Generator
    ) -> None:
        self.features_of = features_of
        self.random = random
        numbers = []
        directions = []
        for each, count in zip(candidates, _probes_by_frame(candidates, tolerance, random), strict=True):
            if count:
                drawn = random.choice(len(each.atoms), count, p=_fractions(each.spreads**2))
                numbers.append(each.atoms.numbers[drawn])
                directions.append(self._directions(each.atoms)[drawn])
        self.numbers = np.concatenate(numbers)
        self.directions = np.concatenate(directions)
        self.gaps: Array = np.ones(len(self.numbers))

    def _directions(self, atoms: Atoms) -> Array:
        features = self.features_of(atoms).astype(np.float32)
        return np.asarray(features / np.linalg.norm(features, axis=1, keepdims=True).clip(1e-30))

    def _gaps_with(self, atoms: Atoms) -> Array:
        """Those that would be left if this frame were labelled."""
        gaps = self.gaps.copy()
        directions = self._directions(atoms)
        for number in np.unique(atoms.numbers):
            alike = self.numbers == number
            cosines = self.directions[alike] @ directions[atoms.numbers == number].T
            gaps[alike] = np.minimum(gaps[alike], 1 - cosines.max(axis=1))
        return gaps

    def add_label(self, atoms: Atoms) -> None:
        self.gaps = self._gaps_with(atoms)

    def pick(self, choices: list[Atoms], count: int) -> list[Atoms]:
        """Each pick has its own random share of the choices, so that the time grows only with their number.

        That is nearly as good as trying them all each time (Mirzasoleiman et al. 2015).
        """
        shuffled = [choices[k] for k in self.random.permutation(len(choices))]
        picked = []
        for k in range(min(count, len(choices))):
            picked.append(min(shuffled[k::count], key=lambda atoms: self._gaps_with(atoms).sum()))
            self.add_label(picked[-1])
        return picked


def _closest_contacts(candidates: list[Candidate]) -> list[Candidate]:
    """For each pair of elements that came closer than in the data, the frame in which it came closest."""
    closest: dict[frozenset[int], tuple[float, int]] = {}
    for k, each in enumerate(candidates):
        for pair, fraction in each.contacts.items():
            closest[pair] = min(closest.get(pair, (fraction, k)), (fraction, k))
    return [candidates[k] for k in sorted({k for _, k in closest.values()})]


def pick(
    candidates: list[Candidate],
    count: int,
    tolerance: float,
    labelled: Iterable[Atoms],
    features_of: FeaturesOf,
    random: Generator,
) -> list[Atoms]:
    samples = [each for each in candidates if not each.is_wreck]
    probes = Probes(samples, tolerance, features_of, random)
    for atoms in labelled:
        probes.add_label(atoms)
    kinds_and_shares = [
        ([each for each in candidates if each.is_wreck], WRECKS_SHARE),
        (_closest_contacts(samples), OUTLIERS_SHARE),
        ([each for each in samples if each.is_outside], OUTLIERS_SHARE),
        (samples, 1),
    ]
    picked: list[Atoms] = []
    for kind, share in kinds_and_shares:
        taken = set(map(id, picked))
        choices = [each.atoms for each in kind if id(each.atoms) not in taken]
        picked += probes.pick(choices, math.ceil(share * count) - len(picked))
    return picked
