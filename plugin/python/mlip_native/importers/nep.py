"""NEP4, from GPUMD's nep.txt, with NumPy alone. core/models/nep.c has the equations.

After its header, the file lists these numbers:

- for each element, W as [neuron][descriptor], the biases and the output weights;
- one bias, which is subtracted from each atom's energy;
- c for the radial and then for the angular descriptors, as [n][k][centre][neighbour];
- a factor for each descriptor;
- with a flexible ZBL, two cutoffs and eight terms for each unordered pair of elements.
"""

import math
import re
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from ase import Atoms
from ase.data import atomic_numbers

from ..library import MLIPError
from ..potential import Array, Potential
from .common import Conversion, Parameters, Request, Results, finished, from_calculator, require

# How many numbers each line of the header may have. Those of `cutoff` depend on the elements.
HEADER = {"zbl": (2, 3), "cutoff": (), "n_max": (2,), "basis_size": (2,), "l_max": range(1, 8), "ann": (2,)}
OTHER_KINDS = {
    "charge": "charges",
    "dipole": "dipoles",
    "polarizability": "polarisabilities",
    "temperature": "a temperature",
    "spin": "spins",
}
NEWER_DESCRIPTORS = "q_112", "q_123", "q_233", "q_134"
ZBL_SETTINGS = ["zbl_inner", "zbl_outer", *(f"zbl_a{k}" for k in range(1, 9))]
# Typewise cutoffs use the covalent radii of D3 (Grimme et al. 2010, after Pyykkö and Atsumi 2009), with its
# factor of 4/3. They are listed in pm, from H to Pu.
RADII_IN_PM = """
32 46 120 94 77 75 71 63 64 67 140 125 113 104 110 102 99 96 176 154 133 122 121 110 107 104 100 99 101 109
112 109 115 110 114 117 189 167 147 139 132 124 115 113 113 108 115 123 128 126 126 123 132 131 209 176 162
147 158 157 156 155 151 152 151 150 149 149 148 153 146 137 131 123 118 116 111 112 113 132 130 130 136 131
138 142 201 181 167 158 152 153 154 155"""
RADII = dict(enumerate(4 / 3 * np.array(RADII_IN_PM.split(), float) / 100, start=1))

Header = dict[str, list[float]]


class Model(NamedTuple):
    numbers: list[int]
    header: Header
    values: Array
    text: str  # the file, with plain spacing


# ---- Reading the file ----


def elements_of(words: list[str]) -> list[int]:
    """From the first line, such as `nep4_zbl 2 Si C`."""
    version = words[0].lower()
    for mark, what in OTHER_KINDS.items():
        require(mark not in version, f"NEP models with {what} ({version})")
    require(
        version in ("nep4", "nep4_zbl"), f"this version of NEP ({version!r:.40}); it reads nep4 and nep4_zbl"
    )
    symbols = [word.capitalize() for word in words[2:]]
    if not symbols or words[1] != str(len(symbols)):
        raise MLIPError("its first line must give the number of elements, and then as many symbols")
    for symbol in symbols:
        if not atomic_numbers.get(symbol):
            raise MLIPError(f"its first line has {symbol!r:.40}, which is no element")
    return [atomic_numbers[symbol] for symbol in symbols]


def numbers_in(words: list[str], line: int) -> list[float]:
    try:
        values = [float(word) for word in words]
    except ValueError:
        values = [math.nan]
    if not all(map(math.isfinite, values)):
        raise MLIPError(f"line {line} has {' '.join(words)!r:.60} where finite numbers belong")
    return values


def check_header(header: Header, has_zbl: bool) -> None:
    if "zbl" in header and not has_zbl:
        raise MLIPError("it has a line zbl, but its first line does not say nep4_zbl")
    for name, counts in HEADER.items():
        if name == "zbl" and not has_zbl:
            continue
        if name not in header:
            raise MLIPError(f"its header has no line {name}; if the file is cut short, copy it again")
        if counts and len(header[name]) not in counts:
            raise MLIPError(f"its line {name} has the wrong count of numbers")
        if name not in ("zbl", "cutoff") and any(value < 0 or value % 1 for value in header[name]):
            raise MLIPError(f"its line {name} must have whole numbers that are not negative")


def ends_within_a_number(text: str) -> bool:
    """GPUMD gives each number an exponent of two digits, so a last one without it has lost its end."""
    has_exponent = [bool(re.search(r"[eE][+-]\d\d$", word)) for word in text.rsplit(maxsplit=2)[-2:]]
    return has_exponent == [True, False] and not text[-1].isspace()


def load(request: Request) -> Model:
    text = Path(request.source).read_text(encoding="utf-8-sig", errors="replace")
    if ends_within_a_number(text):
        raise MLIPError("it is cut short within a number; copy it again")
    lines = ((number, line.split()) for number, line in enumerate(text.split("\n"), 1) if line.strip())
    _, first = next(lines)
    numbers = elements_of(first)
    header: Header = {}
    values: list[float] = []
    for number, words in lines:
        name = words[0].lower()
        if values or not name[0].isalpha() or name in ("nan", "inf"):
            values += numbers_in(words, number)
            continue
        require(name in HEADER, f"the line {name!r:.40} in a NEP model")
        if name in header:
            raise MLIPError(f"its header has the line {name} twice")
        header[name] = numbers_in(words[1:], number)
    check_header(header, has_zbl=first[0].lower() == "nep4_zbl")
    return Model(numbers, header, np.array(values), plain_text(first, header, values))


def plain_text(first: list[str], header: Header, values: list[float]) -> str:
    """As GPUMD writes it, since the original may not take what an editor has made of it."""
    lines = [" ".join([first[0].lower(), *map(str.capitalize, first[1:])])]
    for name in HEADER:
        if name in header:
            words = [f"{value:.15g}" for value in header[name]]
            lines.append(" ".join([name.replace("ann", "ANN"), *words]))
    return "\n".join([*lines, *map(repr, values), ""])


# ---- Settings ----


def cutoff_settings(model: Model) -> dict[str, Any]:
    """The line has a radial and an angular cutoff, for all elements or for each, and then two counts of
    neighbours. A pair has the mean of its elements' cutoffs."""
    line = model.header["cutoff"]
    with_factors = 7
    require(len(line) != with_factors, "typewise cutoffs of NEP's descriptors (use_typewise_cutoff)")
    if len(line) not in (4, 2 * len(model.numbers) + 2):
        raise MLIPError("its line cutoff has the wrong count of numbers")
    by_element = np.broadcast_to(np.reshape(line[:-2], (-1, 2)), (len(model.numbers), 2))
    radial, angular = (np.add.outer(cutoffs, cutoffs).ravel() / 2 for cutoffs in by_element.T)
    require((angular <= radial).all(), "an angular cutoff beyond the radial one")
    settings = {"r_max": radial.max(), "angular_cutoffs": angular}
    if np.ptp(radial) > 0:
        settings["pair_cutoffs"] = radial
    return settings


def size_settings(header: Header) -> dict[str, Any]:
    l_max, four_body, five_body, *newer = map(int, [*header["l_max"], 0, 0])
    for name, flag in zip(NEWER_DESCRIPTORS, newer, strict=False):
        require(not flag, f"NEP's descriptor {name}")
    require(four_body <= 2 and five_body <= 1, f"the descriptors of l_max {l_max} {four_body} {five_body}")
    require(header["ann"][1] == 0, "NEP models with two hidden layers")
    return {
        "radial_channels": int(header["n_max"][0]) + 1,
        "channels": int(header["n_max"][1]) + 1,
        "radial_basis": int(header["basis_size"][0]) + 1,
        "angular_basis": int(header["basis_size"][1]) + 1,
        "l_max": l_max,
        "four_body": four_body > 0,
        "five_body": five_body > 0,
        "hidden": int(header["ann"][0]),
    }


def has_flexible_zbl(header: Header) -> bool:
    return header.get("zbl", [])[:2] == [0, 0]


def zbl_settings(model: Model, flexible: Array) -> dict[str, Any]:
    if "zbl" not in model.header:
        return {}
    if has_flexible_zbl(model.header):
        n = len(model.numbers)
        first, second = np.triu_indices(n)
        by_pair = np.empty((n, n, len(ZBL_SETTINGS)))
        by_pair[first, second] = flexible
        by_pair[second, first] = flexible
        return dict(zip(ZBL_SETTINGS, by_pair.reshape(n * n, -1).T, strict=True))
    inner, outer, *factor = model.header["zbl"]
    if not factor:
        return {"zbl_inner": inner, "zbl_outer": outer}
    require(set(model.numbers) <= RADII.keys(), "typewise cutoffs for elements beyond Pu")
    radii = [RADII[z] for z in model.numbers]
    return {"zbl_inner": 0, "zbl_outer": np.minimum(outer, factor[0] * np.add.outer(radii, radii)).ravel()}


def descriptor_factors(sizes: dict[str, Any]) -> Array:
    """The papers' descriptors over ours. Their harmonics are ours over √(4π)."""
    square = 1 / (4 * np.pi)
    angular = [square] * sizes["l_max"]
    if sizes["four_body"]:
        angular.append(square**1.5)
    if sizes["five_body"]:
        angular.append(7 / 15 * square**2)
    return np.concatenate([np.ones(sizes["radial_channels"]), np.repeat(angular, sizes["channels"])])


# ---- Weights ----


def split_values(model: Model, sizes: dict[str, Any], n_descriptors: int) -> Parameters:
    n = len(model.numbers)
    flexible_pairs = n * (n + 1) // 2 if has_flexible_zbl(model.header) else 0
    shapes = {
        "networks": (n, n_descriptors + 2, sizes["hidden"]),
        "energy_bias": (1,),
        "radial": (sizes["radial_channels"], sizes["radial_basis"], n * n),
        "angular": (sizes["channels"], sizes["angular_basis"], n * n),
        "scales": (n_descriptors,),
        "zbl": (flexible_pairs, len(ZBL_SETTINGS)),
    }
    counts = [math.prod(shape) for shape in shapes.values()]
    found = f"it has {len(model.values)} numbers where its header calls for {sum(counts)}"
    if len(model.values) < sum(counts):
        raise MLIPError(f"{found}, so it is cut short; copy it again")
    if len(model.values) > sum(counts):
        raise MLIPError(f"{found}, so it holds something that mlip does not know")
    parts = np.split(model.values, np.cumsum(counts)[:-1])
    return {name: part.reshape(shape) for (name, shape), part in zip(shapes.items(), parts, strict=True)}


def parameters_of(parts: Parameters) -> Parameters:
    networks = parts["networks"]
    n_elements, _, width = networks.shape
    return {
        "radial": parts["radial"].T,
        "radial.angular": parts["angular"].T,
        "hidden": networks[:, :-2].reshape(n_elements, width, -1).swapaxes(1, 2),
        "bias": networks[:, -2],
        "readout.gain": networks[:, -1],
        "readout": np.ones(width),
    }


def original_of(model: Model, cutoff: float) -> Callable[[Atoms], Results]:
    from nep_adapters.ase import NepAseCalculator

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "nep.txt")
        path.write_text(model.text)
        in_cell = from_calculator(NepAseCalculator(str(path)))

    def original(atoms: Atoms) -> Results:
        if atoms.pbc.all():
            return in_cell(atoms)
        # It takes only periodic cells, so a molecule gets one in which it cannot see its images.
        sides = np.ptp(atoms.positions, axis=0) + 2 * cutoff
        found = in_cell(Atoms(atoms.numbers, atoms.positions, cell=sides, pbc=True))
        return {"energy": found["energy"], "forces": found["forces"]}

    return original


def with_original(potential: Potential, model: Model) -> Conversion:
    try:
        from nep_adapters import ModelLoadError, UnsupportedModelError
    except ImportError:
        return Conversion(potential, None)
    try:
        return Conversion(potential, original_of(model, potential.cutoff))
    except (
        ModelLoadError,
        UnsupportedModelError,
    ) as error:  # its limits are below those of GPUMD's own files
        return Conversion(potential, None, {"not_compared": f"nep-adapters cannot run it ({error})"})


def convert(model: Model, request: Request) -> Conversion:
    require(request.head is None, "--head for NEP, which has one output")
    require(request.energy_unit in (None, 1), "--energy-unit for NEP, whose energies are in eV")
    sizes = size_settings(model.header)
    cutoffs = cutoff_settings(model)
    factors = descriptor_factors(sizes)
    parts = split_values(model, sizes, len(factors))
    scaling = {"neighbours": 1, "descriptor_scales": parts["scales"] * factors}
    settings = sizes | cutoffs | scaling | zbl_settings(model, parts["zbl"])
    potential = Potential.create("nep", settings, model.numbers)
    finished(potential, parameters_of(parts), -parts["energy_bias"])
    return with_original(potential, model)
