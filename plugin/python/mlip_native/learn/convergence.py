"""Whether a job is done. Each structure is judged alone, or a large cell would hide a small one's errors."""

from collections import defaultdict
from typing import Any

import numpy as np
from ase import Atoms

from ..calculator import MLIPCalculator
from .structures import bare

OUTSIDE = 0.01  # the share of a structure's frames that may have an atom beyond the data
LEAST_GAIN = 0.05  # a round that cuts the expected error by less shows that more labels no longer pay
LEAST_FORCE = 1e-12

Summary = dict[str, Any]  # of MD, as in rounds.json


def errors_on_labels(labels: list[Atoms], fitted: MLIPCalculator) -> dict[str, float]:
    """By formula, the force error over the force. Both are medians, which a wild label does not move."""
    sizes = defaultdict(list)
    for atoms, found in zip(labels, fitted.calculate_many(map(bare, labels)), strict=True):
        forces = atoms.arrays["forces"]
        sizes[atoms.get_chemical_formula()].append(
            np.linalg.norm([found["forces"] - forces, forces], axis=(1, 2))
        )
    medians = {formula: np.median(each, axis=0) for formula, each in sizes.items()}
    return {formula: float(error / max(force, LEAST_FORCE)) for formula, (error, force) in medians.items()}


def expected_error(structure: Summary) -> float:
    """Of the forces, as a fraction. The spreads have one law for all structures, which some defy."""
    by_spread = structure["force_spread"] / max(structure["force_rms"], LEAST_FORCE)
    return float(max(by_spread, structure["error_on_labels"]))


def worst_error(explored: Summary) -> float:
    return max(map(expected_error, explored["by_structure"]))


def has_converged(explored: Summary, before: Summary | None, tolerance: float) -> bool:
    """`before` is the exploration of the round before, if it had one."""
    for structure in explored["by_structure"]:
        if structure["blow_ups"] or structure["outside"] > OUTSIDE * structure["frames"]:
            return False
    error = worst_error(explored)
    return error <= tolerance or (before is not None and abs(error / worst_error(before) - 1) < LEAST_GAIN)


def in_words(structure: Summary) -> str:
    text = "{outside} of {frames} frames of {formula} left the data, and its MD blew up {blow_ups} times"
    return f"{text.format(**structure)}; the expected force error is {expected_error(structure):.1%}."
