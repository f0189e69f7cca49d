"""Nequix, which is our `nequip` with a layer norm. The conversion needs only NumPy.

Nequix is built on e3nn-jax, whose conventions are:
- A linear map divides by the root of the number of channels that it sums.
- The gate's silu has a mean square of 1 on normally distributed inputs. The radial network's is plain.
- The harmonics are ours with the axes permuted, which an invariant energy cannot see.
- A coupling into l has the norm √(2l + 1), and is positive where all three m are 0.
"""

from collections import defaultdict
from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from ase import Atoms
from ase.stress import full_3x3_to_voigt_6_stress

from ..potential import Array, Potential
from .common import Conversion, Parameters, Request, Results, coupling, finished, require
from .nqx import NqxFile

Channels = dict[int, int]  # by l; each l has the parity of its harmonics
SILU_GAIN = 1 / 0.5964587  # as e3nn-jax sums it; the exact integral is 0.5964692
# JAX compiles anew for each size, so the original's graphs are padded to multiples of these.
ATOM_PADDING = 16
EDGE_PADDING = 1024


class Path(NamedTuple):
    """The l of the result, of the neighbour's features and of the harmonics. Nequix sorts its paths so."""

    out: int
    source: int
    harmonic: int


def load(request: Request) -> NqxFile:
    return NqxFile(request.source)


def irrep(degree: int) -> str:
    return f"{degree}{'o' if degree % 2 else 'e'}"


def paths_between(before: Channels, after: Channels, l_max: int) -> list[Path]:
    return [
        Path(out, source, harmonic)
        for out in after
        for source in before
        for harmonic in range(abs(out - source), min(out + source, l_max) + 1, 2)
    ]


def path_factor(path: Path) -> float:
    """By which their coupling exceeds ours."""
    ours = coupling(path.source, path.harmonic, path.out)
    sign = np.sign(ours[path.source, path.harmonic, path.out])
    return float(sign * np.sqrt(2 * path.out + 1) / np.linalg.norm(ours))


def take_linear(file: NqxFile, name: str, *shape: int) -> Array:
    return np.asarray(file.take(name, *shape) / np.sqrt(shape[-2]))


def take_radial(file: NqxFile, layer: str, paths: list[Path], before: Channels) -> Parameters:
    """Ours has one last matrix for each irrep of the neighbour's features."""
    settings = file.settings
    widths = [before[path.source] for path in paths]
    sizes = [settings["radial_basis_size"], *radial_hidden(settings), sum(widths)]
    matrices = [file.take(f"{layer}.radial", *shape) for shape in pairwise(sizes)]
    matrices[0] /= settings["cutoff"]  # their Bessel functions have this factor
    columns = defaultdict(list)
    for path, part in zip(paths, np.hsplit(matrices.pop(), np.cumsum(widths[:-1], dtype=int)), strict=True):
        columns[f"{layer}.radial.{irrep(path.source)}"].append(path_factor(path) * part)
    hidden = {f"{layer}.radial.{k}": weights for k, weights in enumerate(matrices)}
    return hidden | {name: np.hstack(parts) for name, parts in columns.items()}


def take_mix(file: NqxFile, layer: str, paths: list[Path], before: Channels, gated: Channels) -> Parameters:
    """Theirs has one matrix into each irrep, and ours one for each pair of irreps."""
    parameters = {}
    for out, columns in gated.items():
        sources = np.array(
            [path.source for path in paths if path.out == out for _ in range(before[path.source])]
        )
        weights = take_linear(file, f"{layer}.mix", len(sources), columns)
        for source in before:
            parameters[f"{layer}.mix.{irrep(source)}.{irrep(out)}"] = weights[sources == source]
    return parameters


def take_layer(file: NqxFile, t: int, before: Channels, after: Channels) -> Parameters:
    """The factor by which the last gate exceeds ours goes into `up` and `skip`."""
    layer = f"layer{t}"
    settings = file.settings
    gated = after | {0: sum(after.values())}  # each channel with l > 0 has a scalar as its gate
    paths = paths_between(before, after, settings["lmax"])
    gain = SILU_GAIN if t > 0 else 1
    by_element = [len(settings["atomic_numbers"])] if settings["index_weights"] else []

    parameters = take_radial(file, layer, paths, before)
    for degree, channels in before.items():
        name = f"{layer}.up.{irrep(degree)}"
        parameters[name] = gain * take_linear(file, name, channels, channels)
    parameters |= take_mix(file, layer, paths, before, gated)
    for degree in sorted(before.keys() & after.keys()):
        name = f"{layer}.skip.{irrep(degree)}"
        parameters[name] = gain * take_linear(file, name, *by_element, before[degree], gated[degree])
    if settings["layer_norm"]:
        for degree, channels in gated.items():
            name = f"{layer}.norm.{irrep(degree)}"
            parameters[name] = file.take(name, channels)
    return parameters


def first_embeddings(parameters: Parameters) -> Parameters:
    """The first layer's input is one-hot, so ours has a row for each element in place of its linear maps."""
    skip = parameters["layer0.skip.0e"]
    own_rows = np.einsum("zzc->zc", skip) if skip.ndim == 3 else skip
    return {"layer0.up": parameters["layer0.up.0e"], "layer0.skip": own_rows}


def radial_hidden(settings: dict[str, Any]) -> list[int]:
    return [int(settings["radial_mlp_size"])] * int(settings["radial_mlp_layers"])


def our_settings(theirs: dict[str, Any], channels: list[Channels]) -> dict[str, Any]:
    """channels[t] are those after t layers."""
    power = theirs["radial_polynomial_p"]
    require(power == int(power), f"radial_polynomial_p = {power}, which is not a whole number")
    layers = ("+".join(f"{n}x{irrep(degree)}" for degree, n in each.items()) for each in channels[1:])
    return {
        "r_max": theirs["cutoff"],
        "l_max": theirs["lmax"],
        "parity": "natural",
        "irreps": " ".join(layers),
        "embedding": channels[0][0],
        "skip": "element" if theirs["index_weights"] else "shared",
        "layer_norm": theirs["layer_norm"],
        "radial_basis": theirs["radial_basis_size"],
        "radial_hidden": radial_hidden(theirs),
        "envelope_power": int(power),
        "neighbours": theirs["avg_n_neighbors"],
        "energy_scale": theirs["scale"],
    }


def convert(file: NqxFile, request: Request) -> Conversion:
    numbers = sorted(file.settings["atomic_numbers"])
    hidden = file.channels_by_l()
    channels = [{0: len(numbers)}, *[hidden] * (file.settings["n_layers"] - 1), {0: hidden[0]}]
    potential = Potential.create("nequip", our_settings(file.settings, channels), numbers)

    energies = file.take("atom_energies", len(numbers)) + file.settings["shift"]
    parameters: Parameters = {}
    for t, (before, after) in enumerate(pairwise(channels)):
        parameters |= take_layer(file, t, before, after)
    parameters |= first_embeddings(parameters)
    parameters["readout"] = SILU_GAIN * take_linear(file, "readout", hidden[0], 1)
    file.require_all_taken()
    return Conversion(finished(potential, parameters, energies), original_of(request.source))


def original_of(path: str) -> Callable[[Atoms], Results] | None:
    """The package's own model in float64, or None if that package is not installed."""
    try:
        import equinox
        import jax
        import jraph
        from nequix import data
        from nequix.model import load_model
    except ImportError:
        return None
    jax.config.update("jax_enable_x64", False)  # else it refuses the file's float32
    model, settings = load_model(path)
    jax.config.update("jax_enable_x64", True)
    model = jax.tree.map(lambda weights: weights.astype(float), model)
    evaluate = equinox.filter_jit(model)
    indices = data.atomic_numbers_to_indices(settings["atomic_numbers"])

    def original(atoms: Atoms) -> Results:
        graph = data.preprocess_graph(atoms, indices, settings["cutoff"], targets=False)
        graph |= {"positions": atoms.positions, "cell": atoms.cell.array if atoms.pbc.all() else None}
        n_node = (len(atoms) // ATOM_PADDING + 1) * ATOM_PADDING
        n_edge = (len(graph["senders"]) // EDGE_PADDING + 1) * EDGE_PADDING
        energy, forces, stress = evaluate(
            jraph.pad_with_graphs(data.dict_to_graphstuple(graph), n_node, n_edge)
        )
        results = {"energy": float(energy[0]), "forces": np.array(forces)[: len(atoms)]}
        if atoms.pbc.all():
            results["stress"] = full_3x3_to_voigt_6_stress(np.array(stress[0]))
        return results

    return original
