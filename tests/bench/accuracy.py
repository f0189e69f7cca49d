"""Test errors: of the presets, of a committee's spread, and of fine-tuning."""

import ase.io
import numpy as np
from ase import Atoms
from common import FOLDER, SEVENNET, by_preset, files_of, fitted, has_sevennet, maes, row, table
from support import errors, mlip, predict

# The targets for the energy, in meV/atom or for molecules meV, and for the forces, in meV/Å.
TARGETS = {
    "fast": {"Si": (1.5, 50), "Cu": (0.45, 9)},
    "balanced": {"Si": (1.3, 45), "Cu": (0.35, 7.5), "W": (1.8, 27), "alkali": (20, 230), "aspirin": (5, 14)},
    "accurate": {"Si": (1.2, 43), "aspirin": (2.0, 6.0), "acac": (4.5, 22)},
}
ATOMS_OF_MOLECULES = {"aspirin": 21, "acac": 15}


def seeds_of(name):
    """Crystals have few test frames, so their errors vary by seed. Molecules take too long to repeat."""
    return [1] if name in ATOMS_OF_MOLECULES else [1, 2, 3]


def errors_and_time(data, name, preset, seed):
    train, test = files_of(data, name)
    if seed == 1:
        potential, seconds = by_preset(data, name, preset)
    else:
        potential, seconds = fitted(f"{name}_{preset}_{seed}", train, "--preset", preset, "--seed", seed)
    found = errors(potential, test)
    kind = "rmse" if name == "acac" else "mae"
    energy = found[f"energy_{kind}"] * ATOMS_OF_MOLECULES.get(name, 1)
    return 1e3 * energy, 1e3 * found[f"force_{kind}"], seconds


def presets(data):
    table("Data", "Preset", "Energy", "Target", "Force", "Target", "Whole run")
    for preset, targets in TARGETS.items():
        for name, (energy_target, force_target) in targets.items():
            runs = [errors_and_time(data, name, preset, seed) for seed in seeds_of(name)]
            energy, force, seconds = np.mean(runs, axis=0)
            row(
                name, preset, f"{energy:.2f}", energy_target, f"{force:.1f}", force_target, f"{seconds:.0f} s"
            )


def rank_correlation(a, b):
    return np.corrcoef(np.argsort(np.argsort(a)), np.argsort(np.argsort(b)))[0, 1]


def uncertainty(data):
    table(
        "Four of `fast`, on test frames",
        "Spearman, atoms",
        "Spearman, frames",
        "Error of the least and most unsure tenth, meV/Å",
    )
    for name in "Si", "acac":
        train, test = files_of(data, name)
        committee, _ = fitted(
            f"{name}_committee", train, "--preset", "fast", "--committee", 4, "--epochs", 40
        )
        mlip("eval", committee, test, "-o", FOLDER / "spread.xyz")
        frames = ase.io.read(FOLDER / "spread.xyz", ":")
        spreads = [atoms.arrays["force_spread"] for atoms in frames]
        misses = [np.linalg.norm(atoms.get_forces() - atoms.arrays["REF_forces"], axis=1) for atoms in frames]
        spread, miss = np.concatenate(spreads), np.concatenate(misses)
        tenths = [1e3 * part.mean() for part in np.array_split(miss[np.argsort(spread)], 10)]
        by_frame = rank_correlation(list(map(np.max, spreads)), list(map(np.max, misses)))
        row(
            name,
            f"{rank_correlation(spread, miss):.2f}",
            f"{by_frame:.2f}",
            f"{tenths[0]:.1f}, {tenths[-1]:.0f}",
        )


def labelled_by_sevennet(path):
    bare, labelled = FOLDER / "bare.xyz", FOLDER / "by_parent.xyz"
    frames = ase.io.read(path, ":")
    ase.io.write(bare, [Atoms(each.numbers, each.positions, cell=each.cell, pbc=each.pbc) for each in frames])
    mlip("eval", SEVENNET, bare, "-o", labelled)
    return labelled


def fine_tuning(data):
    """What is forgotten shows on the other material's test frames, against the parent's forces."""
    if not has_sevennet():
        return
    (si, si_test), (inp, inp_test) = files_of(data, "Si"), files_of(data, "InP")
    shape = "irreps=" + "128x0e+64x1e+32x2e " * 4 + "128x0e", "parity=none", "skip=shared"
    table("20 frames of", "SevenNet-0", "meV/atom", "meV/Å", "Moved on the other material, meV/Å")
    for name, train, test, other_test in ("Si", si, si_test, inp_test), ("InP", inp, inp_test, si_test):
        few = FOLDER / f"{name}_few.xyz"
        frames = ase.io.read(train, ":")
        ase.io.write(
            few, [frames[k] for k in np.random.default_rng(1).choice(len(frames), 20, replace=False)]
        )
        held_out = labelled_by_sevennet(other_test)
        tuned = [few, "--init", SEVENNET, "--elements", "Si,In,P", "--valid-fraction", 0]
        runs = {
            "with refitted references": [*tuned, "--epochs", 1, "--learning-rate", 1e-12],
            "fine-tuned": tuned,
            "from scratch": [
                few,
                "--model",
                "nequip",
                "--cutoff",
                5,
                "--valid-fraction",
                0,
                "--epochs",
                60,
                *(f"--set={setting}" for setting in shape),
            ],
        }
        for k, (title, options) in enumerate(runs.items()):
            potential, _ = fitted(f"{name}_tuned{k}", *options)
            moved = f"{maes(potential, held_out)[1]:.0f}" if "--init" in options else ""
            row(name, title, *(f"{error:.1f}" for error in maes(potential, test)), moved)


def replay(data):
    if not has_sevennet():
        return
    train, test = files_of(data, "Si")
    few = FOLDER / "Si_eleventh.xyz"
    ase.io.write(few, ase.io.read(train, "::11"))
    options = "--init", SEVENNET, "--elements", "all", "--replay", data / "mattersim/mptrj_replay.xyz"
    potential, _ = fitted("Si_replayed", few, *options)
    moved = maes(potential, labelled_by_sevennet(data / "mattersim/mptrj_test.xyz"))[1]
    table("SevenNet-0 on Si, with replay: meV/atom", "meV/Å", "Moved on MPtrj, meV/Å")
    row(*(f"{error:.1f}" for error in (*maes(potential, test), moved)))


def pressure(data):
    test = data / "mattersim/alkali_test.xyz"
    potential, _ = by_preset(data, "alkali", "balanced")
    frames = ase.io.read(test, ":")
    true = [-atoms.get_stress()[:3].sum() for atoms in frames]
    predicted = [-atoms.get_stress()[:3].sum() for atoms in predict(potential, frames, FOLDER)]
    table("Compressed alkali compounds: meV/atom", "meV/Å", "Slope of predicted on true pressure")
    row(*(f"{error:.1f}" for error in maes(potential, test)), f"{np.polyfit(true, predicted, 1)[0]:.2f}")


SECTIONS = [presets, pressure, uncertainty, fine_tuning, replay]
