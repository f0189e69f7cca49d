"""Finds things in a program's log. In the patterns here, # stands for a decimal number."""

import re
from collections.abc import Callable, Iterator
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from ..files import read_text
from ..frames import Dropped, Job, Reader, Step

Table = list[tuple[str, ...]]  # the groups of a pattern, for each line

# Fortran leaves no space before a negative number that fills its field.
NUMBER = r"(?:[ \t]+|(?=-)|(?<![\d.]))([-+]?(?:\d+\.\d*|\.\d+|\d+(?=e[-+]))(?:[EeDd][-+]?\d+)?)"
NEVER = "(?!)"  # a pattern that nothing matches
MOST_HEADING_LINES = 12  # between a table's heading and its first row


@cache
def compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(re.sub(r"(?<!\\)#", lambda _: NUMBER, pattern), re.MULTILINE)


def has(pattern: str, text: str) -> bool:
    return compiled(pattern).search(text) is not None


def every(pattern: str, text: str) -> list[Any]:
    return compiled(pattern).findall(text)


def last(pattern: str, text: str) -> re.Match[str] | None:
    matches = list(compiled(pattern).finditer(text))
    return matches[-1] if matches else None


def number(word: str) -> float:
    return float(word.lower().replace("d", "e"))


def value(pattern: str, text: str, unit: float = 1) -> float | None:
    """The last group of the last match."""
    match = last(pattern, text)
    return unit * number(match[match.lastindex or 0]) if match else None


def before(pattern: str, text: str) -> str:
    return compiled(pattern).split(text, maxsplit=1)[0]


def after(pattern: str, text: str) -> str:
    """What follows the last match, or all the text."""
    match = last(pattern, text)
    return text[match.end() :] if match else text


def _cut_at(places: list[int], text: str) -> Iterator[str]:
    return (text[start:end] for start, end in pairwise([0, *places, len(text)]))


def sections(pattern: str, text: str) -> Iterator[str]:
    """What precedes the first match, and then what starts at each."""
    return _cut_at([match.start() for match in compiled(pattern).finditer(text)], text)


def pieces_ending_with(pattern: str, text: str) -> Iterator[str]:
    """What ends with each match, and then the rest."""
    return _cut_at([match.end() for match in compiled(pattern).finditer(text)], text)


def rows(heading: str, row: str, text: str) -> Table | None:
    """The groups of each line of the table below the last heading, or None if there is no heading."""
    match = last(heading, text)
    if not match:
        return None
    found: Table = []
    for count, line in enumerate(compiled(r".*\n").finditer(text, match.end())):
        fields = compiled(row).match(line[0].strip()) if count else None
        if fields:
            found.append(fields.groups())
        elif found or count > MOST_HEADING_LINES:
            break
    return found


def vectors(table: Table | None, unit: Any = 1) -> Any:
    """The last three groups of each row."""
    if table is None:
        return None
    return unit * np.array([[number(word) for word in row[-3:]] for row in table]).reshape(-1, 3)


def _with_whole_lines(run: str) -> str:
    """A run that ends in a digit may have been cut inside a number, so that line is left out."""
    if run[-1:].isdigit():
        run = run[: run.rfind("\n") + 1]
    return run + "\n"


def by_runs(start: str) -> Callable[[Callable[[str, Path, Job], Iterator[Step]]], Reader]:
    """Makes a reader of a function that reads one run. A file may hold several, each with its own atoms."""

    def decorate(read_run: Callable[[str, Path, Job], Iterator[Step]]) -> Reader:
        def read(path: Path, job: Job) -> Iterator[Step]:
            for run in sections(start, read_text(path)):
                yield from _without_unfinished_step(read_run(_with_whole_lines(run), path, job))

        return read

    return decorate


def _without_unfinished_step(steps: Iterator[Step]) -> Iterator[Step]:
    """A last step without forces is unfinished if the one before it had them."""
    held = next(steps, None)
    if held is None:
        return
    had_forces = False
    for step in steps:
        yield held
        if not isinstance(held, Dropped):
            had_forces = held.has("forces")
        held = step
    is_unfinished = had_forces and not isinstance(held, Dropped) and not held.has("forces")
    yield Dropped.INCOMPLETE if is_unfinished else held
