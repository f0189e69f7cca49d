import os
import platform

import ase.io
import pytest
from ase import Atoms
from ase.calculators.singlepoint import SinglePointCalculator
from decks import Deck
from support import labelled_frames, mlip

# Tests run side by side, and with more ranks than cores, so nothing may spin while it waits.
os.environ |= {"OMP_NUM_THREADS": "1", "OMP_WAIT_POLICY": "passive", "OMPI_MCA_mpi_yield_when_idle": "1"}
# Nothing is timed, and the user's cache is left alone.
os.environ["MLIP_CUDA_VARIANTS"] = "default"
# Their oracle, the package dftd3, has no wheel for other processors.
collect_ignore = (
    [] if platform.machine() == "x86_64" else ["test_d3.py", "test_dispersion.py", "test_lammps_d3.py"]
)


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    """A folder with train.xyz and test.xyz of silicon carbide, and lone.xyz with its isolated atoms."""
    folder = tmp_path_factory.mktemp("data")
    frames = labelled_frames("Si C", 72, folder)
    lone = {"Si": -1.5, "C": -2.25}
    for atoms in frames:
        atoms.calc.results["energy"] += sum(lone[symbol] for symbol in atoms.symbols)
    ase.io.write(folder / "train.xyz", [atoms for k, atoms in enumerate(frames) if k % 9])
    ase.io.write(folder / "test.xyz", frames[::9])
    for symbol, energy in lone.items():
        atom = Atoms(symbol, info={"config_type": "IsolatedAtom"})
        atom.calc = SinglePointCalculator(atom, energy=energy)
        ase.io.write(folder / "lone.xyz", atom, append=True)
    return folder


@pytest.fixture(scope="session")
def training(data):
    """What mlip-train printed as it fitted three layers into the folder `run`."""
    options = "--test test.xyz --layers 3 --channels 16 --cutoff 4 --epochs 30 --out run"
    return mlip("train", "train.xyz", "lone.xyz", *options.split(), folder=data).stdout


@pytest.fixture(scope="session")
def potential(data, training):
    mlip("deploy", "run", "-o", "SiC.mlip", folder=data)
    return data / "SiC.mlip"


@pytest.fixture(scope="session")
def silicon(tmp_path_factory):
    """The preset `fast`, fitted to Stillinger-Weber silicon, with test.xyz beside it."""
    folder = tmp_path_factory.mktemp("silicon")
    frames = labelled_frames("Si", 72, folder)
    ase.io.write(folder / "si.xyz", [atoms for k, atoms in enumerate(frames) if k % 9])
    ase.io.write(folder / "test.xyz", frames[::9])
    mlip("train", "si.xyz", "--preset", "fast", "--epochs", 40, folder=folder)
    mlip("deploy", "si_run", "-o", "Si.mlip", folder=folder)
    return folder / "Si.mlip"


@pytest.fixture(scope="session")
def committee(silicon):
    options = "--preset fast --epochs 12 --committee 3 --out three"
    mlip("train", "si.xyz", *options.split(), folder=silicon.parent)
    mlip("deploy", "three", "-o", "committee.mlip", folder=silicon.parent)
    return silicon.parent / "committee.mlip"


@pytest.fixture
def deck(potential, tmp_path):
    return Deck(potential, tmp_path)


@pytest.fixture
def crystal(data):
    """64 hot atoms in a triclinic cell."""
    return ase.io.read(data / "test.xyz", 4).copy()
