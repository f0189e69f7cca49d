"""MACE, from mace-torch."""

from typing import Any

import numpy as np
import torch
from mace import calculators  # before any model is unpickled

from ..library import MLIPError
from ..potential import Array, Potential
from .common import (
    Conversion,
    Parameters,
    Request,
    array,
    coupling,
    finished,
    from_calculator,
    kind,
    ratio,
    require,
    silu,
)
from .equivariant import convolution, given, matrix, network_matrices, positions, response

INTERACTIONS = {
    "RealAgnosticInteractionBlock": "plain",
    "RealAgnosticResidualInteractionBlock": "residual",
    "RealAgnosticDensityInteractionBlock": "density",
    "RealAgnosticDensityResidualInteractionBlock": "density_residual",
}


# The constants of ZBL as MACE has them.
ZBL_RATES = [3.2, 0.9423, 0.4028, 0.2016]
BOHR = 0.529  # Å
COULOMB = 14.3996  # e²/4πε₀, in eV Å


def load(request: Request) -> Any:
    request.require_trust()
    family, _, name = request.source.partition(":")
    download = {"mace-mp": calculators.mace_mp, "mace-off": calculators.mace_off}.get(family.lower())
    if download:
        return download(model=name, device="cpu", return_raw_model=True)
    return torch.load(request.source, map_location="cpu", weights_only=False)


def choose_head(model: Any, name: str | None) -> tuple[int, str]:
    heads = list(getattr(model, "heads", ["Default"]))
    if name not in heads and (name or len(heads) > 1):
        raise MLIPError(f"its heads are {', '.join(heads)}; choose one with --head")
    return (heads.index(name), name) if name else (0, heads[0])


def check(model: Any) -> None:
    require(kind(model) in ("MACE", "ScaleShiftMACE"), f"the model class {kind(model)}")
    require(len(model.interactions) > 1, "a MACE of one layer")
    for option in "use_so3", "joint_embedding", "edge_irreps", "cueq_config":
        require(getattr(model, option, None) in (None, False), f"the option {option}")
    for block in model.interactions:
        require(kind(block) in INTERACTIONS, f"the interaction {kind(block)}")
        require(
            kind(block.conv_tp) == "TensorProduct", "models converted to cuEquivariance; import the e3nn one"
        )
    require(len({kind(block) for block in model.interactions[1:]}) == 1, "later interactions that differ")
    radial = model.radial_embedding
    require(kind(radial.bessel_fn) == "BesselBasis", f"the radial basis {kind(radial.bessel_fn)}")
    transform = kind(getattr(radial, "distance_transform", None))
    require(transform in ("NoneType", "AgnesiTransform"), f"the distance transform {transform}")
    require(kind(model.readouts[-1]) == "NonLinearReadoutBlock", f"the read-out {kind(model.readouts[-1])}")
    hidden = model.products[0].linear.irreps_out
    require(all(ir.p == (-1) ** ir.l and n == hidden[0].mul for n, ir in hidden), f"hidden_irreps {hidden}")
    require(
        len({part.symmetric_contractions.contractions[0].correlation for part in model.products}) == 1,
        "a correlation for each layer",
    )


def settings_of(model: Any, head: int, scale: float) -> dict[str, Any]:
    radial = model.radial_embedding
    first = model.interactions[0]
    numbers = model.atomic_numbers
    settings = {
        "r_max": float(model.r_max),
        "layers": len(model.interactions),
        "channels": model.products[0].linear.irreps_out[0].mul,
        "hidden_l": model.products[0].linear.irreps_out.lmax,
        "l_max": first.conv_tp.irreps_in2.lmax,
        "correlation": model.products[0].symmetric_contractions.contractions[0].correlation,
        "hidden": model.readouts[-1].linear_2.irreps_in.dim // model.readouts[-1].linear_2.irreps_out.dim,
        "first_interaction": INTERACTIONS[kind(first)],
        "interaction": INTERACTIONS[kind(model.interactions[1])],
        "radial_basis": len(radial.bessel_fn.bessel_weights),
        "frequencies": array(radial.bessel_fn.bessel_weights) * float(model.r_max) / np.pi,
        "envelope_power": int(radial.cutoff_fn.p),
        "envelope_last": not getattr(radial, "apply_cutoff", True),
        "radial_hidden": first.conv_tp_weights.hs[1:-1],
        "neighbours": float(first.avg_num_neighbors),
        "energy_scale": scale,
    }
    agnesi = getattr(radial, "distance_transform", None)
    if agnesi:
        settings["agnesi"] = [float(agnesi.a), float(agnesi.q), float(agnesi.p)]
        settings["radii"] = array(agnesi.covalent_radii[numbers])
    zbl = getattr(model, "pair_repulsion_fn", None)
    if zbl:
        settings |= {
            "taper_terms": [*array(zbl.c), *ZBL_RATES],
            "taper_screening": array(numbers) ** float(zbl.a_exp) / (BOHR * float(zbl.a_prefactor)),
            "taper_radii": array(zbl.covalent_radii[numbers]),
            "taper_strength": COULOMB * scale,
            "taper_power": int(zbl.p),
        }
    return settings


def monomial_values(x: Array, L: int, l1: int, l2: int, pair: int, l3: int) -> Array:
    """Of ((l1 x l2 -> pair) x l3 -> L), for features x of all l. A negative l2 or l3 is a factor less."""

    def couple(a: Array, l_a: int, l_b: int, l_out: int) -> Array:
        return np.asarray(
            np.einsum("abc,na,nb->nc", coupling(l_a, l_b, l_out), a, x[:, l_b**2 : (l_b + 1) ** 2])
        )

    value = x[:, l1**2 : (l1 + 1) ** 2]
    if l2 >= 0:
        value = couple(value, l1, l2, pair)
    if l3 >= 0:
        value = couple(value, pair, l3, L)
    return value.ravel()


def product_weights(contractions: Any, monomials: list[list[int]], n_elements: int) -> Array:
    """Their polynomials are fitted by ours, which is exact since ours are a basis."""
    n_probes = 200
    x = np.random.default_rng(1).normal(size=(n_probes, contractions[0].U_tensors(1).shape[-2]))
    weights = np.zeros((n_elements, len(monomials), contractions[0].num_features))
    for L, contraction in enumerate(contractions):
        own = [k for k, monomial in enumerate(monomials) if monomial[0] == L]
        ours = np.transpose([monomial_values(x, *monomials[k]) for k in own])
        for order, theirs in zip(
            range(contraction.correlation, 0, -1),
            [contraction.weights_max, *contraction.weights],
            strict=True,
        ):
            U = array(contraction.U_tensors(order))
            values = np.einsum("mar,na->nmr", U.reshape(2 * L + 1, x.shape[1], -1), x, optimize=True)
            for _ in range(order - 1):
                values = np.einsum("nmar,na->nmr", values.reshape(len(x), 2 * L + 1, x.shape[1], -1), x)
            values = values.reshape(len(ours), -1)
            change = np.linalg.lstsq(ours, values, rcond=None)[0]
            require(np.allclose(ours @ change, values, atol=1e-4), "this symmetric contraction")
            weights[:, own] += change @ array(theirs)
    return weights


def layer_parameters(model: Any, t: int, settings: dict[str, Any], after: Array | None) -> Parameters:
    """`after` is a linear map of the layer's scalars that ours has folded in."""
    name = f"layer{t}"
    block = model.interactions[t]
    product = model.products[t]
    one_hot = np.eye(len(model.atomic_numbers))
    interaction = INTERACTIONS[kind(block)]
    basis_scale = float(model.radial_embedding.bessel_fn.prefactor) / 2
    radial = network_matrices(block.conv_tp_weights)
    radial[0] = radial[0] * basis_scale
    divisor = 1 if "density" in interaction else float(block.avg_num_neighbors)
    radial[-1] = radial[-1] * np.sqrt(settings["neighbours"]) / divisor
    targets = {str(ir): positions(block.linear.irreps_out, ir) for _, ir in block.linear.irreps_out}
    parameters = convolution(name, block.conv_tp, radial, block.linear, targets)
    if "density" in interaction:
        parameters[f"{name}.density"] = basis_scale * network_matrices(block.density_fn)[0]

    def skips(ir: Any) -> Array:
        """By element."""
        kinds = block.skip_tp.irreps_in1
        out = positions(block.skip_tp.irreps_out, ir)
        return np.array(
            [response(given(block.skip_tp, row), kinds.dim, positions(kinds, ir))[:, out] for row in one_hot]
        )

    if "residual" not in interaction:  # then skip_tp follows the mixing, and ours has it folded in
        by_element = {ir: skips(ir) for ir in targets}
        parameters |= {
            key: value @ by_element[key.rpartition(".")[2]]
            for key, value in parameters.items()
            if ".mix." in key
        }
    embedding = matrix(model.node_embedding.linear)
    parameters |= {f"{name}.up.{ir}": matrix(block.linear_up, ir) for _, ir in block.linear_up.irreps_in}
    parameters[f"{name}.up"] = embedding @ parameters[f"{name}.up.0e"]
    monomials = settings[f"{name}.monomials"]
    highest_l = max(monomial[0] for monomial in monomials)
    contractions = product.symmetric_contractions.contractions[: highest_l + 1]
    parameters[f"{name}.product"] = product_weights(contractions, monomials, len(one_hot))
    for _, ir in product.linear.irreps_out[: len(contractions)]:
        fold = np.eye(settings["channels"]) if after is None else after
        parameters[f"{name}.linear.{ir}"] = matrix(product.linear, ir) @ fold
        if "residual" in interaction and (t or not ir.l):
            parameters[f"{name}.skip.{ir}"] = product.use_sc * skips(ir) @ fold
    if "residual" in interaction and not t:
        parameters[f"{name}.skip"] = np.einsum("ea,eab->eb", embedding, parameters[f"{name}.skip.0e"])
    return parameters


def scale_and_shift(model: Any, head: int) -> tuple[float, float]:
    block = getattr(model, "scale_shift", None)
    if not block:
        return 1.0, 0.0
    return float(np.atleast_1d(array(block.scale))[head]), float(np.atleast_1d(array(block.shift))[head])


def gain_of_gate(readout: Any) -> float:
    """The factor by which its activation exceeds silu."""
    probes = np.array([-1.0, 2.0])
    ones = torch.ones(1, readout.linear_2.irreps_in.dim, dtype=torch.float64)
    theirs = np.array([float(readout.non_linearity(float(x) * ones)[0, 0]) for x in probes])
    return ratio(theirs, silu(probes), "a gate other than silu")


def parameters_of(model: Any, head: int, settings: dict[str, Any]) -> Parameters:
    """The last layer has the first half of the non-linear read-out folded in."""
    final = len(model.interactions) - 1
    parameters: Parameters = {}
    for t in range(final):
        parameters |= layer_parameters(model, t, settings, after=None)
        if len(model.readouts) > 1:
            parameters[f"layer{t}.readout"] = matrix(model.readouts[t].linear)[:, head]
        else:
            parameters[f"layer{t}.readout"] = np.zeros(settings["channels"])
    readout = model.readouts[-1]
    of_head = slice(head * settings["hidden"], (head + 1) * settings["hidden"])
    parameters |= layer_parameters(model, final, settings, after=matrix(readout.linear_1)[:, of_head])
    parameters[f"layer{final}.readout"] = gain_of_gate(readout) * matrix(readout.linear_2)[of_head, head]
    return parameters


def convert(model: Any, request: Request) -> Conversion:
    model = model.double()
    check(model)
    head, head_name = choose_head(model, request.head)
    scale, shift = scale_and_shift(model, head)
    potential = Potential.create("mace", settings_of(model, head, scale), model.atomic_numbers.tolist())
    energies = np.atleast_2d(array(model.atomic_energies_fn.atomic_energies))[head] + shift
    finished(potential, parameters_of(model, head, potential.settings), energies)
    calculator = calculators.MACECalculator(
        models=model, default_dtype="float64", device="cpu", head=head_name
    )
    return Conversion(potential, from_calculator(calculator), {"head": head_name})
