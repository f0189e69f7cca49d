"""The command. It checks all that it can before it makes the output folder."""

import logging
import math
import re
import signal
import sys
import tempfile
import warnings
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

from ase.data import atomic_numbers

from ..arguments import Once, Parser, element_symbols
from ..convert.frames import Job
from ..library import MLIPError
from ..outputs import run_as
from ..relax.progress import one_line, say
from .agreement import Composition, composition_of
from .explore import Range
from .fitting import STOPPED
from .folder import Folder
from .loop import Learning
from .structures import MOST_ATOMS, Start, read_structures, start_of
from .teachers import Teacher

COMMAND = "mlip-learn"
EXAMPLES = """examples:
  mlip-learn LiF.cif --teacher oam.mlip --temperature 300:2000 --pressure 0:10 --out lif
  mlip-learn POSCAR --teacher gpaw_settings.py --temperature 300:1200 --out slab
  mlip-learn LiF.cif --temperature 300:2000 --out lif"""
LIMITS = {
    "atoms": (1, MOST_ATOMS),
    "steps": (1, 10**6),
    "batch": (1, 10**4),
    "max_labels": (1, 10**6),
    "tolerance": (0, 1),
    "seed": (0, 2**31 - 1),
    "threads": (0, 10**4),
}


def _range_of(option: str, text: str, least: float, most: float, unit: str) -> Range:
    try:
        ends = [float(word) for word in text.lower().replace(unit.lower(), "").split(":")]
    except ValueError:
        ends = [math.nan]
    if len(ends) > 2 or not all(least <= end <= most for end in ends):
        raise MLIPError(
            f'{option} is "{text}"; give one number or LOW:HIGH, from {least:g} to {most:g} {unit}'
        )
    return min(ends), max(ends)


def _parser() -> Parser:
    parser = Parser(
        COMMAND,
        "Makes a potential for structures in a range of temperature and pressure. It explores by MD, has\n"
        "the frames that it is unsure of labelled, and refits, until a fresh run stays within the data.\n"
        "If it is stopped, the same command goes on where it was.",
        EXAMPLES,
    )

    def single(name: str, metavar: str, text: str, **how: Any) -> None:
        parser.add_argument(name, action=Once, metavar=metavar, help=text, **how)

    def repeated(name: str, metavar: str, text: str) -> None:
        parser.add_argument(
            name, action="append", default=[], metavar=metavar, help=text + " You may repeat it."
        )

    parser.add_argument("inputs", nargs="+", metavar="FILE", help="Start from the structures in these files.")
    parser.add_argument(
        "-o", "--out", action=Once, required=True, metavar="FOLDER", help="Work in this folder."
    )
    single("--temperature", "LOW:HIGH", "Explore this range, in K.", required=True)
    parser.add_option("--pressure", "LOW:HIGH", "0", "Explore this range, in GPa.")
    parser.add_argument("--fixed-cell", action="store_true", help="Keep the cells as they are during MD.")
    repeated("--swap", "A,B,...", "Swap atoms of these elements, or none. Without it, alloys swap all atoms.")
    single(
        "--teacher",
        "FILE",
        "Take the labels from this .mlip file, or from the ASE calculator that this .py file names "
        "`calculator`. Without it, write to_label.xyz, exit with 75, and go on once labelled.xyz is there.",
    )
    repeated("--data", "FILE", "Also train on these labelled frames.")
    parser.add_argument("--trust-labels", action="store_true", help="Turn off the checks for bad labels.")
    parser.add_option(
        "--tolerance", "X", 0.05, "Go on while the expected force error is above this fraction, and falls."
    )
    parser.add_option("--batch", "N", 20, "Label at least this many frames in each round of MD.")
    parser.add_argument(
        "--max-labels", type=int, metavar="N", help="Ask for at most this many labels in all."
    )
    parser.add_option("--steps", "N", 2000, "Take at least this many steps in each run of MD.")
    parser.add_option("--atoms", "N", 48, "Repeat a smaller cell until it has this many atoms.")
    single("--preset", "NAME", "Fit this preset of mlip-train.", choices=["fast", "balanced", "accurate"])
    single("--config", "FILE", "Fit with the options of mlip-train in this YAML file.")
    parser.add_option("--seed", "N", 1, "Seed the MD and the fits.")
    single("--format", "NAME", "Read the structures in this format, by ASE's name for it.")
    single("--elements", "X", "Take these for the elements of numbered atom types.", nargs="+")
    parser.add_option("--device", "NAME", "auto", "Compute on the cpu or with cuda.")
    parser.add_argument("--threads", type=int, default=0, metavar="N", help="Use this many CPU threads.")
    return parser


def parse() -> Any:
    words = sys.argv[1:]
    for k in reversed(range(1, len(words))):
        if words[k - 1] == "--pressure" and re.match(
            r"-[\d.]", words[k]
        ):  # argparse takes -1:5 for an option
            words[k - 1 : k + 1] = [f"--pressure={words[k]}"]
    args = _parser().parse_intermixed_args(words)
    args.temperature = _range_of("--temperature", args.temperature, 1, 50000, "K")
    args.pressure = _range_of("--pressure", args.pressure, -100, 5000, "GPa")
    for name, (least, most) in LIMITS.items():
        value = getattr(args, name)
        if value is not None and not least <= value <= most:
            raise MLIPError(f"--{name.replace('_', '-')} is {value}; give a number from {least} to {most}")
    if args.device not in ("auto", "cpu", "cuda"):
        raise MLIPError(f'--device is "{args.device}"; give auto, cpu or cuda')
    if not args.out:
        raise MLIPError("--out is empty; name a folder")
    return args


def _swap_groups(words: list[str], present: set[str]) -> list[list[str]] | None:
    groups = [re.findall(r"[^\s,]+", word.title()) for word in words if word.lower() != "none"]
    for group in groups:
        if len(set(group)) < 2 or not present.issuperset(group):
            raise MLIPError(f"--swap has {','.join(group)}; name at least two of {','.join(sorted(present))}")
    return groups if words else None


def _starts(args: Any, scratch: Path) -> list[Start]:
    job = Job(scratch, element_symbols(args.elements or []))
    structures = read_structures(args.inputs, args.format, job, args.atoms)
    groups = _swap_groups(args.swap, {symbol for atoms in structures for symbol in atoms.symbols})
    starts = [start_of(atoms, args.fixed_cell, groups) for atoms in structures]
    if any(args.pressure) and not any(start.has_free_cell for start in starts):
        raise MLIPError(
            "a pressure cannot act on a fixed cell, or on one with a vacuum; leave out --pressure"
        )
    return starts


def _compositions_in(files: list[str], scratch: Path) -> set[Composition]:
    """Those in labelled data, which is read as training will read it."""
    if not files:
        return set()
    plain = scratch / "data.xyz"
    run_as(COMMAND, "mlip-pack", [f"--output={plain}", "--", *files])
    with open(plain, errors="replace") as file:
        frames = (islice(file, 1, 1 + int(count)) for count in file)
        return {composition_of([atomic_numbers[line.split()[0]] for line in lines]) for lines in frames}


def run(args: Any) -> int:
    """Returns the exit status."""
    with tempfile.TemporaryDirectory() as scratch:
        starts = _starts(args, Path(scratch))
        args.data_compositions = _compositions_in(args.data, Path(scratch))
    if args.config:
        Path(args.config).read_bytes()
    numbers = [number for start in starts for number in start.atoms.numbers]
    options = {"device": args.device, "threads": args.threads}
    teacher = Teacher(args.teacher, numbers, **options) if args.teacher else None
    with closing(Folder(Path(args.out))) as folder:
        return Learning(args, starts, teacher, folder).run()


def main() -> None:
    logging.disable()
    warnings.simplefilter("ignore")  # frames beyond the data are what it looks for
    for number in signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1:
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, signal.default_int_handler)
    try:
        sys.exit(run(parse()))
    except MLIPError as error:
        sys.exit(f"{COMMAND}: error: {one_line(str(error))}")
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        sys.exit(f"{COMMAND}: error: {one_line(where)}{error.strerror}")
    except KeyboardInterrupt:
        say("Stopped; the same command goes on from here.")
        sys.exit(STOPPED)
