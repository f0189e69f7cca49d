"""mlip.h, by ctypes, which releases the GIL during each call."""

import ctypes as c
from functools import cache
from pathlib import Path
from typing import Any

PACKAGE = Path(__file__).resolve().parent
# An installed package holds the build; a checkout has it in build/.
IS_INSTALLED = (PACKAGE / "lib").exists()
PREFIX = PACKAGE if IS_INSTALLED else PACKAGE.parents[2] / "build"
READY_POTENTIALS = PREFIX / "share/mlip/potentials" if IS_INSTALLED else PREFIX.parent / "potentials"
DOUBLES, INTS, HANDLE, TEXT = c.POINTER(c.c_double), c.POINTER(c.c_int), c.c_void_p, c.c_char_p


class MLIPError(RuntimeError):
    """Bad input, or a device that cannot be used. The message names the cause."""

    def __init__(self, message: str, structure: int = -1) -> None:
        super().__init__(message)
        self.structure = structure  # the index of the one at fault, if any


class Error(c.Structure):
    _fields_ = [("message", c.c_char * 512), ("cause", TEXT), ("structure", c.c_int), ("atoms", c.c_int * 2)]


class Options(c.Structure):
    _fields_ = [
        ("device", TEXT),
        ("threads", c.c_int),
        ("local_rank", c.c_int),
        ("skin", c.c_double),
        *((name, c.c_bool) for name in ("no_forces", "moments", "overlaps", "first_member")),
        ("precision", c.c_int),
        ("training", c.c_bool),
        ("optimiser", HANDLE),
    ]


class State(c.Structure):
    _fields_ = [
        ("has_charge", c.c_bool),
        ("charge", c.c_double),
        ("multiplicity", c.c_double),
        ("replay", c.c_bool),
    ]


class Structure(c.Structure):
    _fields_ = [
        ("n_atoms", c.c_int),
        ("positions", HANDLE),
        ("elements", HANDLE),
        ("cell", c.c_double * 9),
        ("periodic", c.c_bool * 3),
        ("state", State),
    ]


# The shape of each result, for a structure (the first two) or an atom.
RESULTS = {
    "energy": (),
    "virial": (6,),
    "forces": (3,),
    "atom_energies": (),
    "atom_virials": (6,),
    "charges": (),
    "moments": (3, 3),
    "overlaps": (),
    "force_spread": (),
}


class Results(c.Structure):
    _fields_ = [(name, HANDLE) for name in RESULTS]


class ClosePair(c.Structure):
    _fields_ = [
        ("structure", c.c_int),
        ("atoms", c.c_int * 2),
        ("atomic_numbers", c.c_int * 2),
        ("distance", c.c_double),
        ("limit", c.c_double),
        ("is_from_data", c.c_bool),
        ("composition", c.c_ulonglong),
    ]


class Watch(c.Structure):
    _fields_ = [
        ("composition", c.c_ulonglong),
        ("last_distance", c.c_float * 119 * 119),
        ("has_told_of", c.c_bool * 119 * 119),
        ("text", c.c_char * 256),
    ]


class Parameter(c.Structure):
    _fields_ = [("name", TEXT), ("rows", c.c_int), ("columns", c.c_int), ("offset", c.c_size_t)]


class Costs(c.Structure):
    _fields_ = [("list_seconds", c.c_double), ("multiply_adds", c.c_double * 2), ("kept_bytes", c.c_double)]


OUT, ERROR = c.POINTER(HANDLE), c.POINTER(Error)
SIGNATURES: dict[str, tuple[Any, ...]] = {
    "load": (c.c_int, TEXT, OUT, ERROR),
    "save": (c.c_int, HANDLE, TEXT, ERROR),
    "create": (c.c_int, TEXT, TEXT, INTS, c.c_int, c.c_ulonglong, OUT, ERROR),
    "derive": (c.c_int, HANDLE, TEXT, INTS, c.c_int, OUT, ERROR),
    "potential_free": (None, HANDLE),
    "member_count": (c.c_int, HANDLE),
    "cutoff": (c.c_double, HANDLE),
    "element_count": (c.c_int, HANDLE),
    "element_number": (c.c_int, HANDLE, c.c_int),
    "model": (TEXT, HANDLE),
    "settings": (TEXT, HANDLE),
    "provenance": (TEXT, HANDLE),
    "has_charges": (c.c_bool, HANDLE),
    "parameter_count": (c.c_int, HANDLE),
    "parameter_at": (Parameter, HANDLE, c.c_int),
    "set_weights": (None, HANDLE, HANDLE),
    "set_reference_energies": (None, HANDLE, HANDLE),
    "set_provenance": (c.c_int, HANDLE, TEXT, ERROR),
    "coupling": (c.c_double, *[c.c_int] * 6),
    "context_create": (c.c_int, HANDLE, c.POINTER(Options), OUT, ERROR),
    "context_free": (None, HANDLE),
    "device": (TEXT, HANDLE),
    "memory": (c.c_size_t, HANDLE),
    "cost": (Costs, HANDLE),
    "pressure_warning": (TEXT, HANDLE),
    "close_pairs": (c.c_int, HANDLE, c.POINTER(c.POINTER(ClosePair))),
    "warning": (TEXT, c.POINTER(Watch), c.POINTER(ClosePair)),
    "compute": (c.c_int, HANDLE, c.POINTER(Structure), c.c_int, c.POINTER(Results), ERROR),
}


@cache
def library(dtype: str) -> c.CDLL:
    if dtype not in ("float32", "float64"):
        raise ValueError(f"dtype is {dtype!r}; use 'float32' or 'float64'")
    loaded = c.CDLL(str(PREFIX / "lib" / ("libmlip.so" if dtype == "float32" else "libmlip64.so")))
    for name, (result, *arguments) in SIGNATURES.items():
        function = getattr(loaded, f"mlip_{name}")
        function.restype, function.argtypes = result, arguments
    return loaded


def checked(function: Any, *arguments: Any) -> None:
    """Calls a function whose last argument is an mlip_error, and raises that."""
    error = Error()
    if function(*arguments, error):
        raise MLIPError(error.message.decode(errors="replace"), error.structure)
