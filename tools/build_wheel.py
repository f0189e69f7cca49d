"""Puts the programs, libraries and plugin into the wheel, built by `make install` on a copy of the source."""

import os
import shutil
import subprocess
import sysconfig
import tempfile
from importlib.metadata import files
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


def folder_of(package: str, name: str) -> Path:
    return next(Path(str(file.locate())).parent for file in files(package) or () if file.name == name)


class NativeBuild(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self.scratch = tempfile.TemporaryDirectory()
        source = Path(self.scratch.name, "source")
        prefix = Path(self.scratch.name, "prefix")
        shutil.copytree(self.root, source, ignore=shutil.ignore_patterns(".*", "build", "dist", "venv"))
        variables = {
            "PREFIX": prefix,
            "LAMMPS_INCLUDE": folder_of("lammps", "pair.h"),
            "LAMMPS_MPI_FLAGS": f"-I{folder_of('mpich', 'mpi.h')}",
            "MPICXX": "$(CXX)",
        }
        # The trainer needs the system's mpicc; that of the package mpich is gone after the build.
        temporary = folder_of("mpich", "mpicc").resolve()
        path = os.pathsep.join(folder for folder in os.get_exec_path() if Path(folder).resolve() != temporary)
        command = ["make", "-C", str(source), "install", *(f"{k}={v}" for k, v in variables.items())]
        subprocess.run(command, check=True, env=os.environ | {"PATH": path})
        build_data["force_include"] = {str(prefix): "mlip_native"}
        build_data["pure_python"] = False
        build_data["tag"] = "py3-none-" + sysconfig.get_platform().replace("-", "_")
