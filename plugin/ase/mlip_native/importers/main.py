"""mlip-import."""

import argparse
import importlib
import os
import sys
import warnings
import zipfile
from contextlib import redirect_stdout
from typing import Any

from ase.data import atomic_numbers, chemical_symbols

from ..convert.frames import ENERGY_UNITS
from ..library import MLIPError
from ..potential import Potential
from .common import Request
from .compare import verified

# By module: how its names start, what its files hold, and what provides it.
FAMILIES = {
    "mace": (("mace-mp:", "mace-off:"), b"mace.modules", "mace-torch 'torch<2.16'"),
    "schnetpack": ((), b"schnetpack", "schnetpack"),
    "aimnet": (("aimnet",), b"aimnet", "aimnet"),
    "sevennet": (("7net-", "sevennet-"), b"model_state_dict", "sevenn"),
    "nequip": (("nequip.net:",), b"nequip", "nequip nequip-allegro"),
}
EXAMPLES = """examples:
  mlip-import 7net-0 -o sevennet.mlip
  mlip-import mace-mp:medium-omat-0 --trust -o mace.mlip
  mlip-import MACE.model --trust --head pbe --elements Sr Ti O -o SrTiO3.mlip
  mlip-import best_model --trust --energy-unit kcal/mol --elements H C O -o painn.mlip"""


def family_of(source: str) -> str:
    """Reads a file's bytes, and runs none of them."""
    if not os.path.exists(source):
        for family, (prefixes, _, _) in FAMILIES.items():
            if source.lower().startswith(prefixes):
                return family
        raise MLIPError(
            "no such file, and no name like 7net-0, mace-mp:medium, mace-off:small, nequip.net:… or aimnet2"
        )
    if not zipfile.is_zipfile(source):
        raise MLIPError("not a PyTorch checkpoint, or cut short; copy it again")
    with zipfile.ZipFile(source) as archive:
        names = archive.namelist()
        if any(name.endswith("constants.pkl") for name in names):
            raise MLIPError("this is compiled TorchScript; import the checkpoint that it was made from")
        content = " ".join(names).encode() + b"".join(
            archive.read(name) for name in names if name.endswith("data.pkl")
        )
    if source.endswith(".nequip.zip") or b"nequip.train" in content:
        return "nequip"
    for family, (_, mark, _) in FAMILIES.items():
        if mark in content:
            return family
    raise MLIPError(
        "not a whole model of MACE, NequIP, Allegro, SevenNet, "
        "SchNetPack or AIMNet2; for MACE, give the .model file"
    )


def atomic_number(symbol: str) -> int:
    if symbol.title() not in chemical_symbols[1:]:
        raise argparse.ArgumentTypeError(f"{symbol} is no element")
    return int(atomic_numbers[symbol.title()])


def functional(name: str) -> str:
    """Tried on a blank potential, so that a slip shows before the conversion."""
    try:
        Potential.create("acenet", {"dispersion_functional": name}, [1])
    except MLIPError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    return name


def parse() -> Any:
    parser = argparse.ArgumentParser(
        "mlip-import",
        description=(
            "Converts a PyTorch model, and checks the result against it. It needs that model's package."
        ),
        epilog=EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("source", help="a checkpoint, or a name that its package can download")
    parser.add_argument("-o", "--output", required=True, metavar="FILE.mlip")
    parser.add_argument("--trust", action="store_true", help="open a checkpoint that can run code")
    parser.add_argument("--head", help="which head or output to take, if it has several")
    parser.add_argument(
        "--elements", nargs="+", type=atomic_number, default=[], metavar="X", help="keep only these"
    )
    parser.add_argument(
        "--energy-unit", choices=ENERGY_UNITS, help="of a SchNetPack model; lengths must be in Å"
    )
    parser.add_argument(
        "--d3", type=functional, metavar="FUNCTIONAL", help="record that it is meant to be used with D3(BJ)"
    )
    parser.add_argument(
        "--coulomb", choices=["all_pairs", "dsf"], help="for AIMNet2; periodic cells and LAMMPS need dsf"
    )
    return parser.parse_args()


def run(args: Any) -> None:
    if os.path.exists(args.output) and not args.output.endswith(".mlip"):
        raise MLIPError(
            f"{args.output} exists, and its name is not that of a potential; give -o another name"
        )
    family = family_of(args.source)
    request = Request(
        args.source, args.trust, args.head, sorted(set(args.elements)), ENERGY_UNITS.get(args.energy_unit)
    )
    with redirect_stdout(sys.stderr), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            importer = importlib.import_module(f".{family}", __package__)
        except ImportError as error:
            raise MLIPError(f"{error}; pip install {FAMILIES[family][2]}") from None
        conversion = importer.convert(importer.load(request), request)
        potential, errors = verified(conversion.potential.derive(request.numbers), conversion.original)
    changes: dict[str, Any] = {"coulomb": args.coulomb} if args.coulomb else {}
    if args.d3:
        changes["dispersion_functional"] = args.d3
    potential = potential.derive(**changes)
    potential.provenance = {
        "program": "mlip-import",
        "source": os.path.basename(args.source),
        "differences": errors,
    } | conversion.facts
    potential.save(args.output)
    print(f"Wrote {args.output}: {potential.model} for {len(potential.numbers)} elements.")
    print(
        "Largest differences from the original:",
        ", ".join(f"{error:.1e} in {name}" for name, error in errors.items()),
    )
    if potential.has_charges:
        print("Coulomb's energy:", potential.settings["coulomb"])
    if "dispersion" in potential.settings:
        print("It is meant to be used with D3(BJ); mlip-deploy --info has the lines for LAMMPS.")


def main() -> None:
    args = parse()
    try:
        run(args)
    except (MLIPError, OSError) as error:
        sys.exit(f"mlip-import: error: {args.source}: {error}")
