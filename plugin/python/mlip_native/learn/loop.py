"""The rounds. Each has a `stage` in the record, from which a stopped job goes on:

    picked     its frames.xyz waits for labels, and then for the fit
    fitted     its potential is best.mlip, and the next round explores with that
    converged  its MD stayed within the data, so it picked nothing
    limit      its MD did not, but no more labels are allowed

A round of the last two kinds is only ever the last, and is run again if the job's goal has changed.
"""

import hashlib
import math
import os
import time
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
from ase import Atoms
from ase.data import chemical_symbols

from ..calculator import MLIPCalculator
from ..library import MLIPError
from ..potential import Context, Potential
from ..relax.progress import say
from .agreement import composition_of, disagreement
from .convergence import errors_on_labels, has_converged, in_words, worst_error
from .explore import N_WALKERS, SAMPLE_EVERY, Exploration
from .fitting import STOPPED, digest_of, fit
from .folder import Folder, as_xyz, read_frames, write_whole
from .jobs import INBOX, OUTBOX, Exchange, place_of
from .picking import pick
from .report import REPORT, with_rounds
from .structures import Start, bare, rattled
from .teachers import JOURNAL, OWN, Teacher, journalled, label

HOLD_OUT_EVERY = 10
TRAIN = "train.xyz"  # these two hold a round's labels, and the first is written last
VALID = "valid.xyz"
CHOICE = 4  # MD offers at least so many frames for each that is picked
RATTLED = 12  # copies in all; they teach less than frames of MD, but fewer would not show a wrong unit
LEAST_RATTLED = 4  # of each structure
ENDS = ("converged", "limit")
# A potential's labels are cheap, so the time goes into more of them. Other labels are worth a far longer fit.
STUDENT = ["--preset=balanced", "--layers=2", "--channels=16", "--schedule=linear"]


class Learning:
    """One run of the command. `teacher` is None if the user's own jobs give the labels."""

    def __init__(self, args: Any, starts: list[Start], teacher: Teacher | None, folder: Folder) -> None:
        self.args = args
        self.starts = starts
        self.teacher = teacher
        self.distils = teacher is not None and teacher.is_potential
        self.max_labels: int = args.max_labels or (10000 if self.distils else 1000)
        self.machine = {"device": args.device, "threads": args.threads}
        self.folder = folder
        self.rounds = self.folder.rounds
        self.best = self.folder.path / "best.mlip"
        self.recipe = digest_of([*map(Path, args.data), *self._fit_options()])
        self._record_goal()

    def _record_goal(self) -> None:
        args = self.args
        numbers = sorted({number for start in self.starts for number in start.atoms.numbers})
        cells = repr([(start.has_free_cell, start.swap_groups) for start in self.starts]).encode()
        structures = hashlib.sha256(as_xyz(start.atoms for start in self.starts) + cells).hexdigest()
        source = {
            "elements": [chemical_symbols[number] for number in numbers],
            "teacher_identity": self.teacher.identity if self.teacher else OWN,
        }
        goal = {
            "structures": structures,
            "temperature": list(args.temperature),
            "pressure": list(args.pressure),
            "tolerance": args.tolerance,
            "steps": args.steps,
            "max_labels": self.max_labels,
            "recipe": self.recipe,
        }
        record = self.folder.record
        if self.rounds and record["elements"] != source["elements"]:
            raise MLIPError(
                f"{args.out}: it is for {' '.join(record['elements'])}; for other elements, choose another "
                f"--out, and give --data {args.out}/labels.xyz to keep these labels"
            )
        if self.rounds and record["teacher_identity"] != source["teacher_identity"]:
            whose = record["teacher"] or "your own jobs"
            raise MLIPError(
                f"{args.out}: its labels come from {whose}, and another teacher's would contradict them; "
                "restore that, or choose another --out"
            )
        if self.rounds and record["goal"] != goal and self.rounds[-1]["stage"] in ENDS:
            self.rounds.pop()
        record |= source | {"teacher": self.teacher and os.path.basename(self.teacher.path), "goal": goal}
        self.folder.save()

    def _total(self, count: str) -> int:
        return sum(each.get(count, 0) for each in self.rounds)

    def _labels_in_words(self) -> str:
        return f"{self._total('labelled')} labels" + " and --data" * bool(self.args.data)

    def _files(self, rounds: list[dict[str, Any]], *names: str) -> list[Path]:
        """Those of these names that have frames."""
        paths = [self.folder.of_round(each["round"]) / name for each in rounds for name in names]
        return [path for path in paths if path.stat().st_size]

    def _frames(self, rounds: list[dict[str, Any]], *names: str) -> list[Atoms]:
        return [atoms for path in self._files(rounds, *names) for atoms in read_frames(path)]

    def _potential_of(self, number: int) -> Path:
        return self.folder.of_round(number) / "fit/best.mlip"

    # ---- Finding frames ----

    def _wanted(self) -> int:
        """The data grows by a fixed factor, so that the rounds are few and the last fit takes most time."""
        growth = 1 if self.distils else 0.5
        wanted: int = max(self.args.batch, int(growth * self._total("labelled")))
        return max(0, min(wanted, self.max_labels - self._total("picked")))

    def _first_frames(self, random: np.random.Generator) -> list[Atoms]:
        """With --data, only structures with an element that it lacks need any."""
        known = {number for counts in self.args.data_compositions for number in np.flatnonzero(counts)}
        starts = [each for each in self.starts if not known.issuperset(each.atoms.numbers)]
        count = max(LEAST_RATTLED, min(RATTLED, self.args.batch, self.max_labels) // max(len(starts), 1))
        frames = [atoms for start in starts for atoms in rattled(start, count, self.args.pressure[1], random)]
        for atoms in frames:
            atoms.info["origin"] = "rattled"
        return frames

    def _explore(self, entry: dict[str, Any], random: np.random.Generator) -> list[Atoms]:
        args = self.args
        wanted = self._wanted()
        steps = max(args.steps, math.ceil(CHOICE * wanted / N_WALKERS / len(self.starts)) * SAMPLE_EVERY)
        potential = Potential.load(self._potential_of(entry["round"] - 1))
        if not potential.feature_count:
            raise MLIPError(f"{self.best}: it has no features to judge frames by; fit a single model")
        context = Context(potential, overlaps=True, **self.machine)
        exploration = Exploration(context, args.temperature, args.pressure, steps, random)
        last = self.rounds[-1]
        goes_on = last.get("structures") == entry["structures"] and last["explored"]
        ends = read_frames(self.folder.of_round(last["round"]) / "walkers.xyz") if goes_on else []
        for k, start in enumerate(self.starts):
            exploration.run(start, ends[k * N_WALKERS : (k + 1) * N_WALKERS])
        explored = exploration.summary()
        entry["explored"] = explored
        fitted = MLIPCalculator(self._potential_of(last["round"]), skin=0, **self.machine)
        trained_on = self._frames(self.rounds, TRAIN)
        errors = errors_on_labels(trained_on + self._frames(self.rounds, VALID), fitted)
        for structure in explored["by_structure"]:
            structure["error_on_labels"] = errors.get(structure["formula"], 0)
            say(f"Round {entry['round']}: {in_words(structure)}")
        # Spreads that are calibrated on rattled frames alone say little about MD.
        is_only_rattled = not args.data and not any(each["explored"] for each in self.rounds)
        if not is_only_rattled and has_converged(explored, last["explored"], args.tolerance):
            entry["stage"] = "converged"
            return []
        if not wanted:
            entry["stage"] = "limit"
            return []
        self._write(entry, "walkers.xyz", [atoms for walkers in exploration.ends for atoms in walkers])
        labelled = map(bare, trained_on)
        tolerance = 0 if is_only_rattled else args.tolerance
        return pick(exploration.candidates, wanted, tolerance, labelled, exploration.features_of, random)

    def _write(self, entry: dict[str, Any], name: str, frames: list[Atoms]) -> None:
        folder = self.folder.of_round(entry["round"])
        folder.mkdir(exist_ok=True)
        write_whole(folder / name, as_xyz(frames))

    def _begin_round(self) -> None:
        started = time.monotonic()
        number = len(self.rounds) + 1
        structures = self.folder.record["goal"]["structures"]
        entry = {"round": number, "stage": "picked", "structures": structures, "explored": None}
        random = np.random.default_rng([self.args.seed, number])
        if not self.rounds:
            frames = self._first_frames(random)
        elif self.rounds[-1].get("recipe") != self.recipe:
            frames = []  # the user has changed the data or the model, so this round only fits again
        else:
            frames = self._explore(entry, random)
        for k, atoms in enumerate(frames):
            atoms.wrap()
            atoms.info |= {
                "config_type": atoms.get_chemical_formula(),
                "learn_round": number,
                "learn_frame": k,
            }
        if entry["stage"] == "picked":
            self._write(entry, "frames.xyz", frames)
        self.rounds.append(
            entry | {"picked": len(frames), "seconds": {"explore": time.monotonic() - started}}
        )
        self.folder.save()

    # ---- Labels, and the fit ----

    def _vet(self, labels: list[Atoms], source: Path) -> None:
        """Refuses labels of the last round that contradict those of the rounds before."""
        if not labels or self.distils or self.args.trust_labels or not self.rounds[-1]["explored"]:
            return
        picker = MLIPCalculator(self._potential_of(len(self.rounds) - 1), skin=0, **self.machine)
        fitted = {composition_of(atoms.numbers) for atoms in self._frames(self.rounds[:-1], TRAIN)}
        how = disagreement(labels, picker, fitted | self.args.data_compositions)
        if how:
            remedy = (
                "delete this file to compute them again" if source.name == JOURNAL else "correct the file"
            )
            raise MLIPError(f"{source}: its {how}. Then {remedy}, or keep them with --trust-labels")

    def _new_labels(self, entry: dict[str, Any]) -> list[Atoms]:
        """The round's labels, if they are ready. The user's own may be corrected until the fit has ended.

        The user may change between a calculator and their own jobs, so a round can have labels of both.
        """
        folder = self.folder.of_round(entry["round"])
        frames = self._frames([entry], "frames.xyz")
        if not self.distils:
            computed = journalled(frames, folder)
            asked = self._frames(self.rounds, "frames.xyz")
            labelled = self._frames(self.rounds[:-1], TRAIN, VALID) + computed
            received = Exchange(self.folder.path, folder, entry["round"], asked, labelled).collect(self._vet)
            if received or len(computed) == len(frames):
                self._vet(computed, folder / JOURNAL)
                return computed + received
        if not self.teacher or (folder / TRAIN).exists():
            return []
        say(f"Labelling {entry['picked']} frames with {self.teacher.path}.")
        computed = label(self.teacher, frames, folder)
        self._vet(computed, folder / JOURNAL)
        return computed

    def _ask_for_labels(self, entry: dict[str, Any]) -> None:
        out = self.folder.path
        frames = self._frames([entry], "frames.xyz")
        computed = set(map(place_of, journalled(frames, self.folder.of_round(entry["round"]))))
        missing = [atoms for atoms in frames if place_of(atoms) not in computed]
        write_whole(out / OUTBOX, as_xyz(missing))
        say(
            f"Compute the {len(missing)} frames of {out / OUTBOX}, put the results into {out / INBOX}, "
            "and give the same command again."
        )

    def _surprise(self, entry: dict[str, Any], labels: list[Atoms]) -> dict[str, float]:
        """The force errors of the potential that picked these frames, as root mean squares of the vectors."""
        picker = self._potential_of(entry["round"] - 1)
        results = MLIPCalculator(picker, skin=0, **self.machine).calculate_many(map(bare, labels))
        forces = np.concatenate([atoms.arrays["forces"] for atoms in labels])
        errors = np.concatenate([each["forces"] for each in results]) - forces
        return {
            "force_rms": float(np.sqrt(3 * np.mean(forces**2))),
            "force_rmse": float(np.sqrt(3 * np.mean(errors**2))),
        }

    def _store(self, entry: dict[str, Any], labels: list[Atoms], seconds: float) -> None:
        """A frame that is held out stays so, and no potential is ever fitted to it."""
        places = np.arange(len(labels)) + sum(each["labelled"] for each in self.rounds[:-1])
        is_held = places % HOLD_OUT_EVERY == HOLD_OUT_EVERY // 2
        answered = [atoms.info.get("learn_round") for atoms in labels].count(entry["round"])
        entry |= {"labelled": len(labels), "failed": entry["picked"] - answered}
        if entry["explored"]:
            entry["on_new_labels"] = self._surprise(entry, labels)
        entry["seconds"]["label"] = seconds
        self.folder.save()
        for atoms in labels:
            if "stress" in atoms.info:
                atoms.info["stress_unit"] = "eV/A^3"  # lest the fit doubt that of a crushed cell
        self._write(entry, VALID, list(compress(labels, is_held)))
        self._write(entry, TRAIN, list(compress(labels, ~is_held)))

    def _fit_options(self) -> list[str | Path]:
        args = self.args
        options: list[str | Path] = [f"--seed={args.seed}"]
        if args.config:
            options += ["--config", Path(args.config)]
        else:
            options.append("--schedule=linear" if self.distils else "--schedule=teachers")
        if args.preset:
            options.append(f"--preset={args.preset}")
        if args.trust_labels or (self.distils and not args.data):  # a potential's forces match its energy
            options.append("--trust-labels")
        if self.distils and not (args.config or args.preset):
            options += STUDENT
        return options

    def _fit_arguments(self) -> list[str | Path]:
        """Each round's labels are a file of their own, since training checks the units file by file."""
        arguments: list[str | Path] = [*map(Path, self.args.data), *self._files(self.rounds, TRAIN)]
        for path in self._files(self.rounds, VALID):
            arguments += ["--valid", path]
        return arguments + self._fit_options()

    def _fit(self, entry: dict[str, Any]) -> None:
        out = self.folder.path
        folder = self.folder.of_round(entry["round"])
        started = time.monotonic()
        failed = f"; {entry['failed']} of this round's failed" * bool(entry["failed"])
        say(f"Round {entry['round']}: fitting to {self._labels_in_words()}{failed}.")
        try:
            fit(folder, self._fit_arguments(), [f"--{name}={x}" for name, x in self.machine.items() if x])
        except MLIPError as error:
            if self.teacher or not entry["picked"]:
                raise
            raise MLIPError(f"{error}. To correct this round's labels, write {out / INBOX} again") from None
        write_whole(self.best, (folder / "fit" / self.best.name).read_bytes())
        entry["seconds"]["fit"] = time.monotonic() - started
        errors = Potential.load(self.best).provenance["errors"]
        entry |= {"stage": "fitted", "recipe": self.recipe, "errors": errors}
        self.folder.save()
        self._report()

    def _report(self) -> None:
        fitted = [each for each in self.rounds if each["stage"] == "fitted"]
        page = (self.folder.of_round(fitted[-1]["round"]) / "fit" / REPORT).read_bytes()
        write_whole(self.folder.path / REPORT, with_rounds(page, self.rounds))

    def _finish_round(self, entry: dict[str, Any]) -> bool:
        """Returns whether it could, which it cannot while the user's labels are missing."""
        out = self.folder.path
        folder = self.folder.of_round(entry["round"])
        started = time.monotonic()
        labels = self._new_labels(entry) if entry["picked"] else []
        if labels or not entry["picked"]:
            self._store(entry, labels, time.monotonic() - started)
        if not (folder / TRAIN).exists():
            self._ask_for_labels(entry)
            return False
        (out / OUTBOX).unlink(missing_ok=True)
        write_whole(
            out / "labels.xyz", b"".join(map(Path.read_bytes, self._files(self.rounds, TRAIN, VALID)))
        )
        self._fit(entry)
        (folder / JOURNAL).unlink(missing_ok=True)
        return True

    def run(self) -> int:
        """Returns the exit status."""
        for start in self.starts:
            cell = "a free cell" if start.has_free_cell else "a fixed cell"
            swaps = ", with swaps" * bool(start.swap_groups)
            say(f"Exploring {start.atoms.get_chemical_formula()} in {cell}{swaps}.")
        while not self.rounds or self.rounds[-1]["stage"] not in ENDS:
            if not self.rounds or self.rounds[-1]["stage"] == "fitted":
                self._begin_round()
            elif not self._finish_round(self.rounds[-1]):
                return STOPPED
        self._report()
        last = self.rounds[-1]
        if last["stage"] == "limit":
            count = self._total("picked")
            raise MLIPError(f"{self.best} has not converged with {count} frames; raise --max-labels to go on")
        say(
            f"A fresh run stayed within the data. {self.best} is fitted to {self._labels_in_words()}, "
            f"and expects a force error of up to {worst_error(last['explored']):.1%}."
        )
        return 0
