"""One round's MD over the range of temperature and pressure, and what the potential thinks of its frames."""

import ctypes
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from ase import Atoms, units
from numpy.random import Generator

from ..library import ClosePair
from ..potential import Array, Context
from .dynamics import SETTLING_STEPS, Walkers
from .structures import Start, shuffled

N_WALKERS = 8  # for each structure
OVERHEATING = 1.1  # a long run meets rarer events than a short one, which makes up for that by being hotter
SAMPLE_EVERY = 20  # steps
SWAP_EVERY = 10
WALL = 0.96  # of the shortest distance in the data; there the repulsive wall takes over from the network

Range = tuple[float, float]
Contacts = dict[frozenset[int], float]  # by pair of elements, a distance over the shortest in the data


@dataclass
class Candidate:
    atoms: Atoms
    kelvin: float
    square_force: float  # the mean over its atoms
    spreads: Array  # of each atom's force
    novelty: float  # the greatest of its atoms
    is_wreck: bool  # MD blew up a few steps later
    contacts: Contacts = field(default_factory=dict)  # those below 1

    @property
    def is_outside(self) -> bool:
        """The features hardly change within the wall, so the novelty alone would miss it."""
        return not self.novelty <= 1 or min(self.contacts.values(), default=1) < WALL


def force_rms(candidates: list[Candidate]) -> float:
    return float(np.sqrt(np.mean([each.square_force for each in candidates])))


def force_spread(candidates: list[Candidate]) -> float:
    return float(np.sqrt(np.mean([np.mean(each.spreads**2) for each in candidates])))


def _summary_of(candidates: list[Candidate], highest: float) -> dict[str, Any]:
    """Runs above the highest temperature only look for rare events, so their errors do not count."""
    samples = [each for each in candidates if not each.is_wreck]
    in_range = [each for each in samples if each.kelvin <= highest]
    return {
        "frames": len(samples),
        "outside": sum(each.is_outside for each in samples),
        "greatest_novelty": max(each.novelty for each in samples),
        "blow_ups": len(candidates) - len(samples),
        "force_rms": force_rms(in_range),
        "force_spread": force_spread(in_range),
    }


def contacts_of(context: Context, n_frames: int) -> list[Contacts]:
    """Those of each frame of the context's last call."""
    contacts: list[Contacts] = [{} for _ in range(n_frames)]
    pairs = ctypes.POINTER(ClosePair)()
    count = context.library.mlip_close_pairs(context.handle, pairs)
    for pair in reversed(pairs[:count]):  # the worst come first
        contacts[pair.structure][frozenset(pair.atomic_numbers)] = pair.distance / pair.limit
    return contacts


@dataclass
class Exploration:
    """`context` needs the option `overlaps`. `ends` has the last frame of each walker, by structure."""

    context: Context
    temperature: Range
    pressure: Range
    steps: int
    random: Generator
    candidates: list[Candidate] = field(default_factory=list)
    ends: list[list[Atoms]] = field(default_factory=list)
    by_structure: list[dict[str, Any]] = field(default_factory=list)
    n_swaps: int = 0

    def _pressure_at(self, step: int) -> float:
        """It rises and falls again, with a rest at each end of its range."""
        return float(
            np.interp(step / self.steps, [0.1, 0.45, 0.55, 0.9], np.take(self.pressure, [0, 1, 1, 0]))
        )

    def _first_frames(self, start: Start, earlier: list[Atoms]) -> list[Atoms]:
        """Every second walker goes on from the last round, so that slow changes such as melting add up."""
        frames = [start.atoms.copy() for _ in range(N_WALKERS)]
        for atoms in frames[3::4]:
            atoms.positions = shuffled(start, self.random)
        if earlier:
            frames[::2] = earlier[::2]
        return frames

    def _consider(self, by_kelvin: dict[float, Atoms], is_wreck: bool) -> None:
        frames = list(by_kelvin.values())
        found = self.context.compute(frames, ["forces", "force_spread", "novelty"])
        by_frame = {name: np.split(found[name], len(frames)) for name in found}
        contacts = contacts_of(self.context, len(frames))
        for k, (kelvin, atoms) in enumerate(by_kelvin.items()):
            spreads = by_frame["force_spread"][k]
            novelty = float(by_frame["novelty"][k].max())
            square = float(np.sum(by_frame["forces"][k] ** 2)) / len(atoms)
            self.candidates.append(Candidate(atoms, kelvin, square, spreads, novelty, is_wreck, contacts[k]))

    def run(self, start: Start, earlier: list[Atoms]) -> None:
        """Explores from one structure. `earlier` has its walkers' last frames of the round before, if any."""
        n_before = len(self.candidates)
        kelvins = np.linspace(OVERHEATING * self.temperature[1], self.temperature[0], N_WALKERS)
        walkers = Walkers(self.context, start, self._first_frames(start, earlier), kelvins, self.random)

        def described(walker: int, atoms: Atoms, origin: str) -> Atoms:
            atoms.info |= {"origin": origin, "temperature_K": round(kelvins[walker], 1)}
            if start.has_free_cell:
                atoms.info["pressure_GPa"] = round(walkers.pressure / units.GPa, 3)
            return atoms

        for step in range(-SETTLING_STEPS, self.steps):
            walkers.pressure = self._pressure_at(step) * units.GPa
            walkers.step()
            if start.swap_groups and step % SWAP_EVERY == 0:
                walkers.try_swaps()
            if step >= 0 and (self.steps - 1 - step) % SAMPLE_EVERY == 0:
                self._consider(
                    {kelvins[k]: described(k, walkers.frame(k), "md") for k in range(N_WALKERS)}, False
                )
            if walkers.wrecks:
                self._consider(
                    {kelvins[k]: described(k, atoms, "blow-up") for k, atoms in walkers.wrecks}, True
                )
                walkers.wrecks.clear()
        self.n_swaps += walkers.n_swaps
        own = self.candidates[n_before:]
        self.by_structure.append(
            {"formula": start.atoms.get_chemical_formula()} | _summary_of(own, self.temperature[1])
        )
        self.ends.append([walkers.frame(k) for k in range(N_WALKERS)])

    def features_of(self, atoms: Atoms) -> Array:
        return self.context.compute([atoms], ["features"])["features"]

    def summary(self) -> dict[str, Any]:
        """For the record."""
        return _summary_of(self.candidates, self.temperature[1]) | {
            "steps": self.steps,
            "swaps": self.n_swaps,
            "by_structure": self.by_structure,
        }
