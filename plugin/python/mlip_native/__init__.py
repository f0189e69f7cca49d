"""Machine-learned interatomic potentials for ASE, on a C core."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .calculator import MLIPCalculator
    from .library import MLIPError
    from .potential import Potential

__all__ = ["MLIPCalculator", "MLIPError", "Potential"]
_MODULES = {"MLIPCalculator": ".calculator", "MLIPError": ".library", "Potential": ".potential"}


def __getattr__(name: str) -> Any:
    """On first use, so that the commands and LAMMPS start without importing ASE."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name], __name__), name)
