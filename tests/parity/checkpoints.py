"""Runs mlip-import on checkpoints as each package saves them, and compares the result with that package's own
ASE calculator: checkpoints.py FAMILY..., in an environment that has them."""

import os
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import ase.io
import models
import numpy as np
import torch
import yaml
from ase.build import bulk, molecule
from ase.calculators.emt import EMT
from mlip_native import MLIPCalculator


def command(*words, check=True):
    done = subprocess.run([sys.executable, "-m", *words], capture_output=True, text=True)
    assert not check or done.returncode == 0, done.stdout[-2000:] + done.stderr[-3000:]
    return done


def crystal(symbols="SiO", seed=1):
    atoms = bulk(symbols, "rocksalt", 4.6).repeat((2, 2, 1))
    atoms.rattle(0.1, seed)
    return atoms


def mace():
    from mace.calculators import MACECalculator

    torch.save(models.mace("8x0e+8x1o", **models.OMAT).double(), "a.model")
    yield "a.model --trust", MACECalculator("a.model", default_dtype="float64"), crystal()


def sevennet():
    from sevenn.calculator import SevenNetCalculator

    yield "7net-0", SevenNetCalculator("7net-0", device="cpu"), crystal()


def nequip():
    from nequip.integrations.ase import NequIPCalculator

    frames = [crystal("CuO", seed) for seed in range(4)]
    for atoms in frames:
        atoms.calc = EMT()
        atoms.get_forces()
    ase.io.write("a.xyz", frames)
    names = ["O", "Cu"]
    loader = {"_target_": "torch.utils.data.DataLoader", "batch_size": 1}
    transforms = [
        {"_target_": "nequip.data.transforms.ChemicalSpeciesToAtomTypeMapper", "model_type_names": names}
    ]
    transforms += [{"_target_": "nequip.data.transforms.NeighborListTransform", "r_max": 4.0}]
    data = {"_target_": "nequip.data.datamodule.ASEDataModule", "seed": 1, "transforms": transforms}
    data |= {
        "train_file_path": "a.xyz",
        "val_file_path": "a.xyz",
        "train_dataloader": loader,
        "val_dataloader": loader,
    }
    model = {
        "_target_": "nequip.model.NequIPGNNModel",
        "seed": 1,
        "model_dtype": "float32",
        "type_names": names,
    }
    model |= {
        "r_max": 4.0,
        "num_layers": 2,
        "l_max": 1,
        "num_features": 8,
        "parity": True,
        "avg_num_neighbors": 20.0,
    }
    module = {"_target_": "nequip.train.EMALightningModule", "ema_decay": 0.9, "model": model}
    module |= {
        "loss": {"_target_": "nequip.train.EnergyForceLoss"},
        "val_metrics": {"_target_": "nequip.train.EnergyForceMetrics"},
    }
    module |= {"optimizer": {"_target_": "torch.optim.Adam", "lr": 0.02}}
    saver = {
        "_target_": "lightning.pytorch.callbacks.ModelCheckpoint",
        "dirpath": os.getcwd(),
        "filename": "best",
    }
    trainer = {
        "_target_": "lightning.Trainer",
        "accelerator": "cpu",
        "max_epochs": 3,
        "logger": False,
        "callbacks": [saver],
    }
    Path("a.yaml").write_text(
        yaml.dump({"run": ["train"], "data": data, "trainer": trainer, "training_module": module})
    )
    command("nequip.scripts.train", "-cp", os.getcwd(), "-cn", "a")
    command("nequip.scripts.package", "build", "best.ckpt", "a.nequip.zip")
    for name in "best.ckpt", "a.nequip.zip":
        yield (
            f"{name} --trust",
            NequIPCalculator._from_saved_model(name, chemical_species_to_atom_type_map=True),
            frames[0].copy(),
        )


def schnetpack():
    import schnetpack as spk

    torch.save(models.schnetpack("PaiNN", 16, 2), "best_model")
    theirs = spk.interfaces.SpkCalculator(
        "best_model", spk.transform.ASENeighborList(5.0), energy_unit="kcal/mol"
    )
    yield "best_model --trust --energy-unit kcal/mol --elements Si O", theirs, crystal()


def aimnet():
    import aimnet
    from aimnet.calculators import AIMNet2ASE, AIMNet2Calculator
    from aimnet.config import build_module

    config = Path(aimnet.__file__).parent / "models/aimnet2_dftd3_wb97m.yaml"
    torch.save(build_module(str(config)).state_dict(), "weights.pt")
    Path("sae.yaml").write_text("{1: -13.0, 6: -100.0, 8: -200.0}")
    command("aimnet.train.export_model", "weights.pt", "a.pt", "--model", str(config), "--sae", "sae.yaml")
    ion = molecule("CH3CH2OH", info={"charge": -1})
    yield "a.pt", AIMNet2ASE(AIMNet2Calculator("a.pt", device="cpu"), charge=-1), ion
    periodic = AIMNet2Calculator("a.pt", device="cpu", needs_dispersion=False)  # its D3 ends at 15 Å
    periodic.set_lrcoulomb_method("dsf")
    yield (
        "a.pt --coulomb dsf",
        AIMNet2ASE(periodic, charge=0),
        molecule("CH3CH2OH", cell=[6, 5, 4.5], pbc=True, info={"charge": 0}),
    )


def main(families):
    warnings.simplefilter("ignore")
    os.environ["PYTHONPATH"] = str(Path(__file__).resolve().parents[2] / "plugin/python")
    for family in families:
        torch.manual_seed(0)
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            for arguments, theirs, atoms in globals()[family]():
                words = ["mlip_native", "import", "-o", "ours.mlip", *arguments.split()]
                if "--trust" in words:
                    assert (
                        "add --trust"
                        in command(*(word for word in words if word != "--trust"), check=False).stderr
                    )
                command(*words)
                ours = MLIPCalculator("ours.mlip", dispersion=False if atoms.pbc.any() else "auto")
                energy = abs(
                    ours.get_potential_energy(atoms) - np.ravel(theirs.get_potential_energy(atoms))[0]
                ) / len(atoms)
                force = np.abs(ours.get_forces(atoms) - theirs.get_forces(atoms)).max()
                print(f"mlip-import {arguments}: {energy:.0e} eV/atom, {force:.0e} eV/Å", flush=True)
                assert energy < 1e-5 and force < 2e-4


if __name__ == "__main__":
    main(sys.argv[1:])
