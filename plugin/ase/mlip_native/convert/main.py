"""The command."""

import argparse
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..library import MLIPError
from ..outputs import FORCE_HELP, run_as
from .formats import read_frames
from .frames import ENERGY_UNITS, LENGTH_UNITS, Frame, Job

EXAMPLES = """examples:
  mlip-convert run*/OUTCAR -o train.xyz
  mlip-convert deepmd_water -o train.h5
  mlip-convert train.cfg --elements Mo -o train.xyz
  mlip-convert qm9.db --energy-key energy_U0 -o train.xyz
  mlip-convert md_folder --format cp2k/aimd_output -o train.xyz"""


def parse() -> Any:
    parser = argparse.ArgumentParser(
        "mlip-convert",
        description="Converts VASP's OUTCAR and vasprun.xml, DeePMD folders, npz, MLIP's .cfg, and whatever "
        "else ASE or dpdata reads, for mlip-train.",
        epilog=EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("inputs", nargs="+", type=Path, metavar="FILE")
    parser.add_argument("-o", "--output", required=True, type=Path, help="an .xyz, .xyz.gz or .h5 file")
    parser.add_argument("--force", action="store_true", help=FORCE_HELP)
    parser.add_argument("--format", help="ASE's name for it, or dpdata's, which has a slash")
    parser.add_argument(
        "--elements", nargs="+", default=[], metavar="X", help="of numbered atom types, in order"
    )
    parser.add_argument("--energy-key", metavar="KEY", help='"none" ignores it')
    parser.add_argument("--forces-key", metavar="KEY", help="likewise")
    parser.add_argument(
        "--energy-unit", choices=ENERGY_UNITS, help="if the file does not say, or says wrongly"
    )
    parser.add_argument("--length-unit", choices=LENGTH_UNITS)
    return parser.parse_args()


def usable_frames(args: Any, job: Job) -> Iterator[Frame]:
    for path in args.inputs:
        count = 0
        try:
            for frame in read_frames(path, args.format, job):
                count += 1
                if frame.is_finite():
                    yield frame
                else:
                    job.dropped["frames with values that are not finite"] += 1
        except (MLIPError, FileNotFoundError, PermissionError) as error:
            raise MLIPError(f"{path}: {getattr(error, 'strerror', error)}") from None
        except Exception as error:  # other packages' readers raise anything
            raise MLIPError(
                f"{path}: cannot read frame {count + 1} ({error!r}); check the file, or give --format"
            ) from None


def run(args: Any) -> None:
    target = [f"--output={args.output}", f"--force={args.force}"]
    run_as("mlip-convert", "mlip-pack", ["--dry-run", *target, "--", *args.inputs])
    job = Job(
        [symbol.title() for symbol in args.elements],
        args.energy_key,
        args.forces_key,
        args.energy_unit,
        args.length_unit,
    )
    with tempfile.TemporaryDirectory(dir=args.output.parent) as folder:
        done, count = Path(folder, "frames.xyz"), 0
        with open(done, "w", encoding="utf-8") as file:
            for frame in usable_frames(args, job):
                frame.write(file)
                count += 1
        for reason, number in (+job.dropped).items():
            print(f"Dropped {number} {reason}.")
        if not count:
            raise MLIPError("no frames are left to write")
        options = ["--energy-unit", "eV"] + ["--energy-key", "none"] * (args.energy_key == "none")
        print(run_as("mlip-convert", "mlip-pack", [done, *target, *options]), end="")


def main() -> None:
    args = parse()
    try:
        run(args)
    except MLIPError as error:
        sys.exit(f"mlip-convert: error: {error}")
    except OSError as error:
        sys.exit(f"mlip-convert: error: {args.output}: cannot write it: {error.strerror}")
