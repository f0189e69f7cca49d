"""Pressures and elastic constants come out right with no option, and where they are offset, energies rule."""

import re

import ase.build
import ase.io
import numpy as np
import pytest
from ase.calculators.emt import EMT
from ase.units import GPa
from support import errors, mlip, predict

OFFSET = 2  # GPa, at copper's usual volume
FAST = "--preset fast --cutoff 4.5 --batch-atoms 16 --epochs 60 --valid-fraction 0".split()


def metal(count, scales, symbols=("Cu",), rattle=0.1, seed=1):
    """Sheared and rattled cells of eight atoms, with EMT's labels."""
    random = np.random.default_rng(seed)
    frames = []
    for _ in range(count):
        atoms = ase.build.bulk("Cu", a=3.6 * random.uniform(*scales)).repeat(2)
        strain = np.eye(3) + random.normal(0, 0.02, (3, 3))
        atoms.set_cell(atoms.cell @ strain / np.cbrt(np.linalg.det(strain)), scale_atoms=True)
        atoms.rattle(rattle * random.uniform(), rng=random)
        atoms.symbols = random.choice(random.choice(symbols, 2), len(atoms))
        atoms.calc = EMT()
        atoms.get_stress()
        frames.append(atoms)
    return frames


def with_offset(frames):
    for atoms in frames:
        atoms.calc.results["stress"][:3] -= OFFSET * GPa * len(atoms) * 3.6**3 / 4 / atoms.get_volume()
    return frames


def pressures(frames):
    return np.array([-atoms.get_stress()[:3].mean() / GPa for atoms in frames])


@pytest.fixture
def fit(tmp_path):
    def run(frames):
        ase.io.write(tmp_path / "run.xyz", frames)
        return mlip("train", "run.xyz", *FAST, "-o", "run", folder=tmp_path).stdout

    return run


def test_the_pressure_of_compressed_alloys_has_the_right_slope(fit, tmp_path):
    """Their errors are large, so that a fit would gladly trade its pressures for its forces."""
    frames = metal(60, (0.92, 1.1), ["Al", "Ni", "Cu", "Pd", "Ag", "Pt", "Au"], 0.3)
    assert "pressures lie" not in fit(frames)
    predicted = predict(tmp_path / "run/best.mlip", frames, tmp_path)
    assert np.polyfit(pressures(frames), pressures(predicted), 1)[0] == pytest.approx(1, abs=0.05)


def test_energies_rule_over_offset_pressures(fit, tmp_path):
    log = fit(with_offset(metal(60, (0.97, 1.03))))
    said = re.search(r"pressures lie about (\S+) GPa above", log)
    assert float(said[1]) == pytest.approx(OFFSET, abs=0.2)
    assert said[0] in (tmp_path / "run/report.html").read_text()
    ase.io.write(tmp_path / "true.xyz", metal(10, (0.97, 1.03), seed=2))
    found = errors(tmp_path / "run/best.mlip", tmp_path / "true.xyz")
    assert found["stress_mae"] < 0.1 * OFFSET * GPa
    assert found["energy_mae"] < 1e-3


def test_labels_rule_where_all_frames_have_one_volume(fit, tmp_path):
    """There the added pressure is as good as true: an energy that depends on the volume alone gives it."""
    frames = with_offset(metal(50, (1, 1)))
    log = fit(frames[:40])
    predicted = predict(tmp_path / "run/best.mlip", frames[40:], tmp_path)
    assert np.abs(pressures(predicted) - pressures(frames[40:])).mean() < 0.1 * OFFSET
    assert "pressures lie" not in log
