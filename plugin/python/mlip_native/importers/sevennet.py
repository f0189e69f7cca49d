"""SevenNet, from sevenn."""

import os
import pickle
from pathlib import Path
from typing import Any

import numpy as np
import sevenn
import torch
from ase import Atoms
from sevenn.atom_graph_data import AtomGraphData
from sevenn.train.dataload import unlabeled_atoms_to_graph
from sevenn.util import load_checkpoint, pretrained_name_to_path

from .common import Conversion, Request, Results, array, kind, require
from .equivariant import GatedLayer, gated_network, given, matrix, network_matrices

TO_VOIGT = [0, 1, 2, 4, 5, 3]  # from xx yy zz xy yz zx


def load(request: Request) -> Any:
    path = request.source if os.path.exists(request.source) else pretrained_name_to_path(request.source)
    if not Path(path).resolve().is_relative_to(Path(sevenn.__file__).resolve().parent):
        try:
            torch.load(path, map_location="cpu", weights_only=True)
        except pickle.UnpicklingError:
            request.require_trust()
    return load_checkpoint(path).build_model()


def settings_of(edges: Any) -> dict[str, Any]:
    basis = edges.basis_function
    envelope = edges.cutoff_function
    require(edges.spherical.sph.normalize, "harmonics of vectors that are not normalised (_normalize_sph)")
    is_xplor = kind(envelope) == "XPLORCutoff"
    cutoff = envelope.r_cut if is_xplor else envelope.cutoff_length
    settings = {
        "r_max": cutoff,
        "radial_basis": basis.num_basis,
        "frequencies": array(basis.coeffs) * cutoff / np.pi,
    }
    return settings | ({"xplor_from": envelope.r_on} if is_xplor else {"envelope_power": int(envelope.p)})


def layer_of(parts: dict[str, Any], t: int, n_elements: int) -> GatedLayer:
    convolution = parts[f"{t}_convolution"]
    require(kind(convolution) == "IrrepsConvolution", f"the convolution {kind(convolution)}")
    radial = network_matrices(convolution.weight_nn)
    radial[0] = radial[0] * parts["edge_embedding"].basis_function.prefactor / 2
    radial[-1] = radial[-1] / float(convolution.denominator)
    skip: Any = parts.get(f"{t}_self_connection_intro")
    skips = []
    if hasattr(skip, "linear"):
        skips = [skip.linear]
    elif hasattr(skip, "fc_tensor_product"):
        skips = [given(skip.fc_tensor_product, row) for row in np.eye(n_elements)]
    return GatedLayer(
        up=parts[f"{t}_self_interaction_1"].linear,
        sender_scale=np.ones(n_elements),
        product=convolution.convolution,
        radial=radial,
        mix=parts[f"{t}_self_interaction_2"].linear,
        skips=skips,
        gate=parts[f"{t}_equivariant_gate"].gate,
    )


def convert(model: Any, request: Request) -> Conversion:
    parts = dict(model.double().named_children())
    require(not getattr(model, "modal_map", None), "models with several modalities")
    require("reduce_input_to_hidden" in parts, "readout_as_fcn")
    numbers = sorted(model.type_map, key=model.type_map.get)
    n_layers = sum(name.endswith("_convolution") for name in parts)
    layers = [layer_of(parts, t, len(numbers)) for t in range(n_layers)]

    rescale = parts["rescale_atomic_energy"]
    settings = settings_of(parts["edge_embedding"])
    settings |= {
        "neighbours": float(parts["0_convolution"].denominator),
        "energy_scale": np.broadcast_to(array(rescale.scale), len(numbers)),
    }
    readout = matrix(parts["reduce_input_to_hidden"].linear) @ matrix(parts["reduce_hidden_to_energy"].linear)
    potential = gated_network(
        settings,
        numbers,
        matrix(parts["onehot_to_feature_x"].linear),
        layers,
        [readout],
        array(rescale.shift),
    )
    model.set_is_batch_data(False)
    # It makes its one-hot vectors in float32, whatever the model's precision.
    parts["onehot_idx_to_onehot"].register_forward_hook(
        lambda _, __, data: data.apply(lambda x: x.double() if x.is_floating_point() else x, "x", "node_attr")
    )

    def original(atoms: Atoms) -> Results:
        graph = unlabeled_atoms_to_graph(atoms, settings["r_max"])
        data = AtomGraphData.from_numpy_dict(graph)
        data["edge_vec"] = torch.tensor(graph["edge_vec"], dtype=torch.float64)
        out = model(data)
        results = {
            "energy": float(out["inferred_total_energy"].detach()),
            "forces": array(out["inferred_force"]),
        }
        if atoms.pbc.all():
            results["stress"] = -array(out["inferred_stress"])[TO_VOIGT]
        return results

    return Conversion(potential, original)
