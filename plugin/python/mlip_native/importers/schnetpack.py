"""SchNet and PaiNN, from SchNetPack 2."""

from typing import Any

import numpy as np
import schnetpack as spk
import torch
from ase import Atoms
from ase.neighborlist import neighbor_list
from ase.stress import full_3x3_to_voigt_6_stress

from ..library import MLIPError
from ..potential import Potential
from .common import (
    Conversion,
    Parameters,
    Request,
    Results,
    array,
    finished,
    kind,
    require,
    require_activation,
    silu,
)

KNOWN_MODULES = (
    "Atomwise Forces Strain PairwiseDistances AddOffsets CastTo64 CastTo32 DipoleMoment Polarizability"
)


def load(request: Request) -> Any:
    request.require_trust()
    return spk.utils.load_model(request.source)


def dense(name: str, layer: Any, columns: Any = slice(None)) -> Parameters:
    weights = {name: array(layer.weight).T[:, columns]}
    return weights if layer.bias is None else weights | {f"{name}.bias": array(layer.bias)[columns]}


def schnet_parameters(body: Any) -> Parameters:
    parameters: Parameters = {}
    for t, block in enumerate(body.interactions):
        require_activation(block.f2out[0].activation, lambda x: np.logaddexp(0, x) - np.log(2), "SchNet")
        parameters |= dense(f"layer{t}.in", block.in2f)
        for k in range(2):
            parameters |= dense(f"layer{t}.filter.{k}", block.filter_network[k])
            parameters |= dense(f"layer{t}.out.{k}", block.f2out[k])
    return parameters


def painn_parameters(body: Any) -> Parameters:
    """Messages and updates have three parts each. Ours lacks the part that would act on the first layer's
    vectors, which are zero, and the one that would update the last layer's, which nothing reads."""
    parameters: Parameters = {}
    thirds = np.arange(3 * body.n_atom_basis).reshape(3, -1)
    for t, (block, mixing) in enumerate(zip(body.interactions, body.mixing, strict=True)):
        message = block.interatomic_context_net
        update = mixing.intraatomic_context_net
        require_activation(message[0].activation, silu, "PaiNN")
        sent = thirds[[0, 1]] if t == 0 else thirds
        changed = thirds[[0, 2]] if t == body.n_interactions - 1 else thirds
        first_filter = 0 if body.share_filters else t * thirds.size
        parameters |= dense(f"layer{t}.filter", body.filter_net, first_filter + sent.ravel())
        parameters |= dense(f"layer{t}.message.0", message[0])
        parameters |= dense(f"layer{t}.message.1", message[1], sent.ravel())
        parameters |= dense(f"layer{t}.update.0", update[0])
        parameters |= dense(f"layer{t}.update.1", update[1], changed.ravel())
        parameters |= dense(f"layer{t}.mix", mixing.mu_channel_mix)
    return parameters


def energy_head(model: Any, name: str | None) -> Any:
    heads = {module.output_key: module for module in model.output_modules if kind(module) == "Atomwise"}
    for module in [*model.input_modules, *model.output_modules, *model.postprocessors]:
        require(kind(module) in KNOWN_MODULES.split(), f"the module {kind(module)}")
    if name not in heads and (name or len(heads) != 1):
        raise MLIPError(
            f"its outputs are {', '.join(heads) or 'not sums over atoms'}; choose the energy with --head"
        )
    head = heads[name] if name else next(iter(heads.values()))
    require(head.aggregation_mode == "sum" and head.n_out == 1, "an output that is not one sum over atoms")
    return head


def convert(model: Any, request: Request) -> Conversion:
    body = model.double().representation
    head = energy_head(model, request.head)
    unit = request.energy_unit
    numbers = list(request.numbers)
    if not unit or not numbers:
        raise MLIPError(
            "SchNetPack records neither its energy unit nor the elements it "
            "was trained on; give --energy-unit and --elements"
        )
    require(kind(body) in ("SchNet", "PaiNN"), f"the representation {kind(body)}")
    require(kind(body.radial_basis).startswith("GaussianRBF"), f"the radial basis {kind(body.radial_basis)}")
    require(kind(body.cutoff_fn) == "CosineCutoff", f"the cutoff {kind(body.cutoff_fn)}")
    require(
        kind(body.embedding) == "Embedding" and not getattr(body, "electronic_embeddings", ()),
        "nuclear or electronic embeddings",
    )
    *hidden, last = head.outnet
    settings = {
        "r_max": float(body.cutoff),
        "layers": len(body.interactions),
        "channels": body.n_atom_basis,
        "radial_basis": body.radial_basis.n_rbf,
        "centres": array(body.radial_basis.offsets),
        "rates": 0.5 / array(body.radial_basis.widths) ** 2,
        "readout_hidden": [layer.out_features for layer in hidden],
        "neighbours": 4,  # for which our filters have a gain of 1
        "energy_scale": unit,
    }
    if kind(body) == "SchNet":
        settings["filters"] = body.n_filters
        parameters = schnet_parameters(body)
    else:
        settings["epsilon"] = body.mixing[0].epsilon
        parameters = painn_parameters(body)
    parameters |= {"embedding": array(body.embedding.weight)[numbers], "readout": array(last.weight)}
    for k, layer in enumerate(hidden):
        require_activation(layer.activation, silu, "the read-out")
        parameters |= dense(f"readout.{k}", layer)
    offsets = [
        step
        for step in model.postprocessors
        if kind(step) == "AddOffsets" and step._property == head.output_key
    ]
    require(all(step.is_extensive for step in offsets), "offsets that are not extensive")
    energies = array(last.bias) + sum(
        step.add_mean * array(step.mean) + step.add_atomrefs * array(step.atomref).ravel()[numbers]
        for step in offsets
    )
    potential = finished(Potential.create(kind(body).lower(), settings, numbers), parameters, unit * energies)

    def original(atoms: Atoms) -> Results:
        i, j, d = map(torch.tensor, neighbor_list("ijD", atoms, potential.cutoff))
        data = {spk.properties.Z: torch.tensor(atoms.numbers), spk.properties.Rij: d.requires_grad_()}
        data |= {
            spk.properties.idx_i: i,
            spk.properties.idx_j: j,
            spk.properties.n_atoms: torch.tensor([len(atoms)]),
        }
        data = head(body(data | {spk.properties.idx_m: torch.zeros(len(atoms), dtype=torch.long)}))
        for step in offsets:
            data = step(data)
        return edge_results(atoms, unit * data[head.output_key].sum(), i, j, d)

    return Conversion(potential, original)


def edge_results(atoms: Atoms, energy: Any, i: Any, j: Any, d: Any) -> Results:
    """Of an energy of the vectors d from atoms i to j."""
    gradients = torch.autograd.grad(energy, d)[0]
    forces = torch.zeros(len(atoms), 3, dtype=torch.float64)
    forces = forces.index_add(0, i, gradients).index_add(0, j, -gradients)
    results = {"energy": float(energy.detach()), "forces": array(forces)}
    if atoms.pbc.all():
        results["stress"] = full_3x3_to_voigt_6_stress(array(d.T @ gradients)) / atoms.cell.volume
    return results
