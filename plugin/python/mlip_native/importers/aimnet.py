"""AIMNet2, from the aimnet package's .pt files, which it opens without running their code."""

import copy
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from aimnet.calculators.model_registry import get_family_policy, get_model_path
from aimnet.models.base import load_model
from aimnet.modules import LRCoulomb
from ase import Atoms

from ..potential import Array, Potential
from ..state import state_of
from .common import Conversion, Parameters, Request, Results, array, finished, kind, require

WITHOUT_ENERGY = "AtomicSum", "Dipole", "Quadrupole"  # output modules that are left out
VECTOR_WIDTH = 16


def load(request: Request) -> Any:
    require(not request.source.endswith(".jpt"), "TorchScript files; convert it with `aimnet convert`")
    return load_model(get_model_path(request.source))[0]


def dense(name: str, layer: Any, columns: Any = slice(None)) -> Parameters:
    return {name: array(layer.weight).T[:, columns], f"{name}.bias": array(layer.bias)[columns]}


def linear_layers(mlp: Any) -> list[Any]:
    require(all(kind(part) in ("Linear", "GELU") for part in mlp), "activations other than GELU")
    return [part for part in mlp if kind(part) == "Linear"]


def padded(values: Array, shape: tuple[int, int]) -> Array:
    """Hidden layers are widened with zeros to whole vectors."""
    values = np.atleast_2d(values)
    return np.pad(values, [(0, full - own) for full, own in zip(shape, values.shape, strict=True)])


def dispersion_settings(metadata: Any, outputs: dict[str, Any]) -> dict[str, Any]:
    d3 = metadata.get("d3_params") or get_family_policy(metadata.get("family")).posthoc_d3_params
    if "DFTD3" in outputs:
        d3 = vars(outputs["DFTD3"])
    if not d3:
        return {}
    return {"dispersion_parameters": [round(float(d3.get(name, 1)), 6) for name in ("s6", "s8", "a1", "a2")]}


def coulomb_settings(metadata: Any, outputs: dict[str, Any]) -> dict[str, Any]:
    coulomb: Any = outputs.get("LRCoulomb", outputs.get("SRCoulomb"))
    has_short_range = coulomb is not None and getattr(coulomb, "subtract_sr", True)
    return {
        "coulomb": "all_pairs" if coulomb is not None or metadata.get("needs_coulomb") else "none",
        "short_range": float(coulomb.rc) if has_short_range else 0,
        "short_envelope": "cosine" if getattr(coulomb, "envelope", "") == "cosine" else "exponential",
    }


def network_settings(model: Any, hidden: list[list[Any]]) -> dict[str, Any]:
    widths = [
        [math.ceil(layer.out_features / VECTOR_WIDTH) * VECTOR_WIDTH for layer in layers] for layers in hidden
    ]
    require(all(own == widths[0] for own in widths[:-1]), "passes whose hidden layers differ")
    return {
        "r_max": float(model.aev.rc_s),
        "layers": len(hidden),
        "channels": model.nfeature,
        "vectors": model.conv_a.ncomb_v,
        "spins": model.num_charge_channels,
        "slack": 1e-6,
        "radial_basis": model.nshifts_s,
        "centres": array(model.aev.shifts_s),
        "rates": float(model.aev.eta_s),
        "hidden": widths[0],
        "last_hidden": widths[-1],
    }


def pass_parameters(model: Any, name: str, hidden: list[Any], output: Any) -> Parameters:
    """The first layer's inputs are the atom's features and its neighbours', then its charges and theirs."""
    spins = model.num_charge_channels
    first, *rest = hidden
    widths = [model.nfeature * model.nshifts_s, model.conv_a.output_size(), spins]
    own, described, charges, described_charges = np.split(array(first.weight).T, np.cumsum(widths))
    parameters = {
        f"{name}.own": own,
        f"{name}.bias": array(first.bias),
        f"{name}.neighbours": np.concatenate([described, described_charges, charges]),
    }
    for k, layer in enumerate(rest):
        parameters |= dense(f"{name}.mlp.{k}", layer)
    parameters |= dense(f"{name}.charges", output, columns=slice(2 * spins))
    parameters |= dense(f"{name}.update", output, columns=slice(2 * spins, None))
    return parameters


def convert(model: Any, request: Request) -> Conversion:
    metadata = getattr(model.double(), "_metadata", None) or {}
    require(kind(model) == "AIMNet2", f"the model class {kind(model)}")
    require(model.d2features and not model.aev._dual_basis, "d2features: false, or rc_v")
    outputs = {kind(module): module for module in model.outputs.children()}
    for name in outputs:
        require(
            name in ("Output", "AtomicShift", "LRCoulomb", "SRCoulomb", "DFTD3", *WITHOUT_ENERGY),
            f"the output module {name}",
        )
    embedding = array(model.afv.weight)
    known = metadata.get("implemented_species") or [
        z for z in range(1, len(embedding)) if np.isfinite(embedding[z]).all()
    ]
    # Our last pass takes in the hidden layers of the read-out.
    *readout_hidden, readout = linear_layers(outputs["Output"].mlp)
    passes = [linear_layers(mlp) for mlp in model.mlps]
    hidden = [layers[:-1] for layers in passes[:-1]] + [passes[-1] + readout_hidden]

    settings = dispersion_settings(metadata, outputs) | network_settings(model, hidden)
    settings |= coulomb_settings(metadata, outputs)
    settings["charge"] = 0 if metadata.get("supports_charged_systems") is False else "any"
    settings["multiplicity"] = "any" if model.num_charge_channels > 1 else 1
    potential = Potential.create("aimnet2", settings, known)

    parameters = {"embedding": embedding[known], "readout": array(readout.weight)}
    for name, convolution in ("vectors", model.conv_a), ("charge_vectors", model.conv_q):
        parameters |= {f"{name}.{k}": weights for k, weights in enumerate(array(convolution.agh))}
    for t, layers in enumerate(passes):
        parameters |= pass_parameters(model, f"layer{t}", hidden[t], layers[-1])
    parameters = {
        name: padded(parameters[name], shape) for name, shape in potential.shapes.items() if name != "shift"
    }
    shifts = array(outputs["AtomicShift"].shifts.weight)[known, 0] if "AtomicShift" in outputs else 0
    finished(potential, parameters, shifts + array(readout.bias))
    return Conversion(potential, original_of(model, metadata, outputs))


def original_of(model: Any, metadata: Any, outputs: dict[str, Any]) -> Callable[[Atoms], Results]:
    """The model as ours should be: without D3, and with Coulomb's energy if its calculator would add that."""
    model = copy.copy(model)
    model._modules = dict(model._modules)
    model.outputs = torch.nn.ModuleList([module for name, module in outputs.items() if name != "DFTD3"])
    if metadata.get("needs_coulomb"):
        model.outputs.append(LRCoulomb(key_out="energy", subtract_sr=False).double())

    def original(atoms: Atoms) -> Results:
        charge, multiplicity = state_of(atoms)
        positions = torch.tensor(atoms.positions[None], requires_grad=True)
        state = {
            "charge": torch.tensor([charge or 0.0]).double(),
            "mult": torch.tensor([multiplicity or 1.0]).double(),
        }
        out = model.eval()({"coord": positions, "numbers": torch.tensor(atoms.numbers[None])} | state)
        forces = -array(torch.autograd.grad(out["energy"].sum(), positions)[0][0])
        return {
            "energy": float(out["energy"].detach()),
            "forces": forces,
            "charges": array(out["charges"][0]),
        }

    return original
