"""Reads Nequix's .nqx files: a line of JSON with the settings, and then the weights as NumPy arrays."""

import io
import json
import math
import re
from collections import deque
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np

from ..library import MLIPError
from ..potential import Array
from .common import require

NUMBER = (int, float)
COUNT = (int,)
COUNTS = (list,)
LARGEST_COUNT = 4096
MODEL_SETTINGS: dict[str, tuple[type, ...]] = {
    "atomic_numbers": COUNTS,
    "hidden_irreps": (str,),
    "lmax": COUNT,
    "cutoff": NUMBER,
    "n_layers": COUNT,
    "radial_basis_size": COUNT,
    "radial_mlp_size": COUNT,
    "radial_mlp_layers": COUNT,
    "radial_polynomial_p": NUMBER,
    "index_weights": (bool,),
    "layer_norm": (bool,),
    "shift": NUMBER,
    "scale": NUMBER,
    "avg_n_neighbors": NUMBER,
}
# These have no effect on a finished model. Its atom_energies are among its weights.
TRAINING_SETTINGS = """
    atom_energies avg_n_edges avg_n_nodes batch_size cache_dir checkpoint_grad_energy displacement ema_decay
    energy_weight extra_energy_weight extra_force_weight extra_stress_weight extra_train_path
    extra_train_steps extra_val_frac extra_val_path finetune_from force_weight grad_clip_norm hessian_weight
    kernel learning_rate log_every loss_type max_n_edges max_n_nodes mlp_init_scale n_epochs n_graph optimizer
    readout_initialization resume_from state_path stress_weight train_path val_every val_path valid_frac
    valid_path wandb_run_id warmup_epochs warmup_factor weight_decay
""".split()
ZIP_MARK = b"PK"
DAMAGED = "it is cut short or damaged; copy it again"


def is_valid(value: Any, types: tuple[type, ...]) -> bool:
    if type(value) not in types:
        return False
    if types == COUNTS:
        return all(is_valid(item, COUNT) for item in value)
    if types == COUNT:
        return bool(0 <= value <= LARGEST_COUNT)
    return types != NUMBER or math.isfinite(value)


def settings_in(line: bytes) -> dict[str, Any]:
    try:
        settings = json.loads(line)
    except ValueError:
        settings = None
    if not isinstance(settings, dict):
        raise MLIPError(
            f"its first line is not Nequix's settings, so it is another kind of file, or {DAMAGED}"
        )
    for name in settings:
        require(name in MODEL_SETTINGS or name in TRAINING_SETTINGS, f"Nequix's setting {name!r}")
    for name, types in MODEL_SETTINGS.items():
        if name not in settings:
            raise MLIPError(f"it lacks Nequix's setting {name}")
        require(is_valid(settings[name], types), f"{name} = {settings[name]!r}")
    return settings


def arrays_in(content: bytes) -> deque[Array]:
    """Without the single numbers and the blank space that follow the weights in some published files."""
    if content.startswith(ZIP_MARK):
        raise MLIPError("its weights are in PyTorch's form; convert it to a .nqx file with nequix")
    stream = io.BytesIO(content)
    end = len(content.rstrip())
    arrays = deque[Array]()
    while stream.tell() < end:
        try:
            values = np.lib.format.read_array(stream, allow_pickle=False)
        except (ValueError, TypeError, SyntaxError, TokenError, MemoryError):
            raise MLIPError(DAMAGED) from None
        if values.ndim > 0:
            require(values.dtype.kind == "f", f"weights of the type {values.dtype}")
            arrays.append(values.astype(float))
    return arrays


class NqxFile:
    """The arrays have no names, so they must be taken in the order in which Nequix saves them."""

    def __init__(self, path: str) -> None:
        line, _, rest = Path(path).read_bytes().partition(b"\n")
        self.settings = settings_in(line)
        self._arrays = arrays_in(rest)

    def channels_by_l(self) -> dict[int, int]:
        """Of the features between layers, such as "128x0e + 64x1o"."""
        text = self.settings["hidden_irreps"]
        option = f"hidden_irreps = {text!r}; it takes 0e, 1o, 2e and 3o, in that order and up to lmax"
        blocks = [re.fullmatch(r"\s*(\d+)x(0e|1o|2e|3o)\s*", part) for part in text.split("+")]
        channels = {int(block[2][0]): int(block[1]) for block in blocks if block}
        require(len(channels) == len(blocks) and list(channels) == sorted(channels), option)
        require(0 in channels and max(channels) <= self.settings["lmax"], option)
        return channels

    def take(self, name: str, *shape: int) -> Array:
        if not self._arrays:
            raise MLIPError(f"it ends before the weights of {name}, so {DAMAGED}")
        values = self._arrays.popleft()
        require(values.shape == shape, f"weights of the shape {values.shape} for {name}, in place of {shape}")
        return values

    def require_all_taken(self) -> None:
        if self._arrays:
            raise MLIPError(
                f"mlip does not know the weights of the shape {self._arrays[0].shape} after the read-out"
            )
