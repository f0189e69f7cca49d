"""The output files of the commands that are written in Python.

The rule of what may be replaced is in trainer/base/output.c. So these commands leave the writing to
mlip-deploy and mlip-pack, which they run under their own name.
"""

import os
import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path

from .library import PREFIX, MLIPError
from .potential import Potential

FORCE_HELP = "Replace that file even if it is not this command's own output."


def run_as(command: str, program: str, arguments: Iterable[str | Path]) -> str:
    """Runs a C program under the name of `command`. Returns what it printed, or raises its error."""
    done = subprocess.run(
        [command, *arguments], executable=PREFIX / "bin" / program, capture_output=True, close_fds=False
    )
    if done.returncode:
        said = os.fsdecode(done.stderr).strip().removeprefix(f"{command}: error: ")
        raise MLIPError(said or f"{program} ended with status {done.returncode}")
    return os.fsdecode(done.stdout)


def check_potential_output(command: str, output: str, inputs: Iterable[str], force: bool) -> None:
    """Call this before the work. It raises MLIPError, which names `output`, if that must not be written.

    `command` is the caller's name, such as "mlip-import". `inputs` are what it reads; they need not be files.
    """
    run_as(command, "mlip-deploy", ["--dry-run", f"--output={output}", f"--force={force}", "--", *inputs])


def save_potential(command: str, potential: Potential, output: str, force: bool) -> None:
    """Saves it, whole or not at all, so that `command` knows the file as its own the next time."""
    with tempfile.TemporaryDirectory() as folder:
        saved = Path(folder, "potential.mlip")
        potential.save(saved)
        run_as(command, "mlip-deploy", [saved, f"--output={output}", f"--force={force}"])
