"""The command. It turns each input into extended XYZ, and mlip-pack does the rest."""

import argparse
import gzip
import io
import logging
import lzma
import os
import re
import signal
import sys
import tempfile
import warnings
import zlib
from collections import Counter
from collections.abc import Iterable
from contextlib import redirect_stderr, redirect_stdout
from itertools import pairwise
from pathlib import Path
from typing import Any

from ..arguments import Once, Parser, element_symbols
from ..library import MLIPError
from ..outputs import FORCE_HELP, run_as
from .files import opener_of, plain
from .formats import format_of
from .frames import Dropped, Job, Step, is_finite, write_frame

COMMAND = "mlip-convert"
DAMAGED = (EOFError, gzip.BadGzipFile, zlib.error, lzma.LZMAError)
EXAMPLES = """examples:
  mlip-convert run*/OUTCAR.gz -o train.xyz
  mlip-convert deepmd_water -o train.h5
  mlip-convert train.cfg --elements Mo -o train.xyz
  mlip-convert qm9.db --energy-key energy_U0 -o train.xyz
  mlip-convert water --format qe/cp/traj -o train.xyz"""


def pack(*arguments: str | Path) -> str:
    return run_as(COMMAND, "mlip-pack", arguments)


class PassOn(argparse.Action):
    """An option of mlip-pack's, which also judges it."""

    def __call__(self, parser: Any, args: Any, value: Any, option: str | None = None) -> None:
        args.reading = [*args.reading, (self.option_strings[0], value or "true")]


def add_reading_options(parser: argparse.ArgumentParser) -> None:
    """They are taken from mlip-pack's help, so that they are listed only once."""
    section = pack("--help").partition("\nLabels:")[2].partition("\n\n")[0]
    group = parser.add_argument_group("labels")
    for entry in section.split("\n  --")[1:]:
        form, explanation = re.split(r"\s{2,}", entry, maxsplit=1)
        name, _, argument = form.partition(" ")
        group.add_argument(
            f"--{name}", action=PassOn, nargs=None if argument else 0, metavar=argument, help=explanation
        )
    parser.set_defaults(reading=[])


def parse() -> Any:
    parser = Parser(
        COMMAND,
        "Converts the outputs of DFT codes, other potentials' training sets, and whatever\n"
        "else ASE or dpdata reads, for mlip-train.",
        EXAMPLES,
    )
    parser.add_argument("inputs", nargs="*", metavar="FILE", help="Read these files or folders.")
    parser.add_argument(
        "-o",
        "--output",
        action=Once,
        required=True,
        metavar="FILE",
        help="Write the frames to this file, whose name ends in .xyz, .xyz.gz or .h5.",
    )
    parser.add_argument("--force", action="store_true", help=FORCE_HELP)
    parser.add_argument(
        "--format", action=Once, help="Read the inputs in this format, by ASE's or dpdata's name for it."
    )
    parser.add_argument(
        "--elements",
        action=Once,
        nargs="+",
        default=[],
        metavar="X",
        help="Take these for the elements of numbered atom types, in order.",
    )
    add_reading_options(parser)
    args = parser.parse_args()
    if not args.inputs:  # as in --elements Mo train.cfg
        args.inputs = [name for name in args.elements if os.path.exists(name)]
        args.elements = [name for name in args.elements if name not in args.inputs]
    if not args.inputs:
        parser.error("give the files to convert")
    return args


def write_frames(steps: Iterable[Step], target: Path, dropped: Counter[Dropped]) -> int:
    """Returns how many it wrote."""
    count = 0
    with open(target, "w", encoding="utf-8", errors="replace") as file:
        for step in steps:
            if isinstance(step, Dropped):
                dropped[step] += 1
            elif not is_finite(step):
                dropped[Dropped.NOT_FINITE] += 1
            else:
                write_frame(file, step)
                count += 1
    return count


def as_xyz(
    path: Path, format_name: str | None, job: Job, target: Path, dropped: Counter[Dropped]
) -> Path | None:
    """A file with its frames that mlip-pack can read, or None if it has none."""
    if path.is_file() and not path.stat().st_size:
        return None
    if path.is_fifo():  # which can be read only once
        target = target.with_suffix("") / path.name
        target.parent.mkdir()
        target.write_bytes(path.read_bytes())
        return as_xyz(target, format_name, job, target.with_name("frames.xyz"), dropped)
    form = format_of(path, format_name, job)
    if not form.read:
        is_gzipped_text = opener_of(path) is gzip.open and re.search(r"xyz\.gz$", path.name.lower())
        return path if is_gzipped_text else plain(path, job.scratch)
    try:
        return target if write_frames(form.read(path, job), target, dropped) else None
    except (MLIPError, *DAMAGED):
        raise
    except Exception as error:  # other packages' readers raise anything
        if isinstance(error, OSError) and error.errno:
            raise
        raise MLIPError(
            f"cannot read it as {form.names.split()[0]}; check the file, or give --format"
        ) from None


def read_input(
    path: Path, format_name: str | None, job: Job, target: Path, dropped: Counter[Dropped]
) -> Path | None:
    """Other packages' chatter is silenced, and each failure is one line that names the input."""
    try:
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return as_xyz(path, format_name, job, target, dropped)
    except MLIPError as error:
        raise MLIPError(f"{path}: {error}") from None
    except (OSError, *DAMAGED) as error:
        if not isinstance(error, OSError) or not error.errno:
            raise MLIPError(f"{path}: it is damaged or cut short; copy it again") from None
        other = f"{error.filename}: " if error.filename and Path(error.filename) != path else ""
        raise MLIPError(f"{path}: {other}{error.strerror}") from None


def listed(dropped: Counter[Dropped]) -> list[str]:
    return [f"{count} {reason.value}" for reason, count in dropped.items()]


def read_inputs(args: Any, job: Job) -> list[tuple[str, Path]]:
    """Returns each file for mlip-pack with the input that it stands for, and prints what was left out."""
    sources = []
    empty = []  # a sentence for each input that gives no frame
    total: Counter[Dropped] = Counter()
    for count, path in enumerate(map(Path, args.inputs)):
        dropped: Counter[Dropped] = Counter()
        converted = read_input(path, args.format, job, job.scratch / f"{count}.xyz", dropped)
        total += dropped
        if converted:
            sources.append((str(converted), path))
        else:
            reasons = "".join(f"; it has {line}" for line in listed(dropped))
            empty.append(f"{path}: it gives no frame{reasons}")
    for line in listed(total):
        print(f"Dropped {line}.")
    for line in empty:
        print(f"{line}.")
    if not sources:
        raise MLIPError(empty[0] + ("; nor does any other input" if len(empty) > 1 else ""))
    return sources


def run(args: Any, scratch: Path) -> None:
    elements = element_symbols(args.elements)
    options = [f"--output={args.output}", f"--force={args.force}"]
    options += [f"{name}={value}" for name, value in args.reading]
    if elements:
        options.append(f"--elements={','.join(elements)}")
    pack("--dry-run", *options, "--", *args.inputs)
    if (args.output, args.inputs[0]) in pairwise(sys.argv):  # as a shell makes of -o part*.xyz
        pack("--dry-run", *options, "--output", args.output, args.inputs[0])

    keys = [key for name, value in args.reading if name.endswith("-key") for key in value.split(",")]
    job = Job(scratch, elements, keys)
    sources = read_inputs(args, job)
    if job.companions:
        pack("--dry-run", *options, "--", *set(job.companions))
    try:
        print(pack(*options, "--", *(name for name, _ in sources)), end="")
    except MLIPError as error:
        raise MLIPError(with_input_named(str(error), sources)) from None


def with_input_named(message: str, sources: list[tuple[str, Path]]) -> str:
    """A line of the scratch file means nothing to the user."""
    for name, path in sources:
        if name != str(path) and message.startswith(name):
            return str(path) + re.sub(r"^:\d+", "", message.removeprefix(name))
    return message


def main() -> None:
    logging.disable()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the scratch files are removed
    try:
        args = parse()
        with tempfile.TemporaryDirectory() as scratch:
            run(args, Path(scratch))
    except MLIPError as error:
        sys.exit(f"{COMMAND}: error: {' '.join(str(error).splitlines())}")
    except OSError as error:
        sys.exit(f"{COMMAND}: error: {error.strerror}")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
