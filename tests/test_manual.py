"""Holds the manual to the programs: its options, settings, defaults and links."""

import json
import re
from functools import cache

import ase.io
import h5py
import numpy as np
import pytest
from ase.build import bulk
from ase.calculators.singlepoint import SinglePointCalculator
from mlip_native import MLIPCalculator
from support import ROOT, SMALL_MODELS, mlip

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "potentials/README.md", *sorted(DOCS.glob("*.md"))]
EXAMPLES = sorted(path for path in (ROOT / "examples").rglob("*") if path.suffix in (".in", ".py", ".sh"))
COMMANDS = ["train", "deploy", "eval", "pack", "convert", "import", "relax", "learn"]
OPTION = r"(?<![\w-])--[a-z][\w-]*"
FENCED = re.compile(r"^```.*?^```$", re.MULTILINE | re.DOTALL)


def section(page, title):
    """The text from that heading to the next one of the same or a higher level."""
    text = FENCED.sub("", (DOCS / page).read_text())
    heading = re.search(rf"^(#+) {title}$", text, re.MULTILINE)
    return re.split(rf"\n#{{1,{len(heading[1])}}} ", text[heading.end() :])[0]


def rows(text):
    """The rows of all tables in the text, each as a dictionary from the headings to its cells."""
    found = []
    for table in re.findall(r"(?:^\|.*\n)+", text, re.MULTILINE):
        headings, _, *lines = (
            [cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines()
        )
        found += [dict(zip(headings, cells, strict=True)) for cells in lines]
    return found


def code_in(text):
    return re.findall(r"`([^`]+)`", text)


def literal(cell):
    """The value of a cell that is one piece of code, or None if the cell describes the value in words."""
    match = re.fullmatch(r"`([^`]+)`", cell)
    if not match:
        return None
    try:
        return json.loads(match[1])
    except json.JSONDecodeError:
        return match[1]


# ---- Options ----


@cache
def options_in_help(command):
    """Each option with its default, or with None unless the default is one word or number."""
    listing = re.split(r"\n[Ee]xamples:", mlip(command, "--help").stdout)[0]
    options = {}
    for entry in re.split(r"\n  (?=-)", listing)[1:]:
        default = re.search(r"The default is (\S+)\.(?!\S)", " ".join(entry.split()))
        options[re.search(OPTION, entry)[0]] = literal(f"`{default[1]}`") if default else None
    return options


@pytest.mark.parametrize("command", COMMANDS)
def test_the_tables_have_each_option_with_its_default(command):
    text = section("options.md", f"mlip-{command}")
    if "(#options-for-labels)" in text:
        text += section("options.md", "Options for labels")
    documented = {re.search(OPTION, row["Option"])[0]: literal(row["Default"]) for row in rows(text)}
    assert documented | {"--help": None} == options_in_help(command) | {"--help": None}


@pytest.mark.parametrize("path", PAGES + EXAMPLES, ids=lambda path: str(path.relative_to(ROOT)))
def test_no_option_is_named_that_does_not_exist(path):
    text = path.read_text()
    for command, arguments in re.findall(rf"mlip-({'|'.join(COMMANDS)}) ([^`#&\n]*)", text):
        assert set(re.findall(OPTION, arguments)) <= {"--help", *options_in_help(command)}, command
    of_any_command = {"--help"}.union(*map(options_in_help, COMMANDS))
    for code in code_in(FENCED.sub("", text)):
        if code.startswith("--"):
            assert set(re.findall(OPTION, code)) <= of_any_command


def test_the_table_has_each_argument_of_the_calculator_with_its_default():
    table = rows((DOCS / "ase.md").read_text())
    documented = {literal(row["Argument"]): literal(row["Default"]) for row in table if "Argument" in row}
    assert documented == MLIPCalculator.default_parameters


# ---- Settings and presets ----


@pytest.fixture(scope="module")
def choices(tmp_path_factory):
    """A function that starts mlip-train on 10,000 atoms, and returns its options and settings."""
    folder = tmp_path_factory.mktemp("manual")
    for formula in "Si2", "SiC":
        atoms = bulk(formula, "zincblende", 5.4).repeat((5, 2, 1))
        atoms.rattle(0.1, seed=1)
        atoms.calc = SinglePointCalculator(atoms, energy=-80, forces=np.ones((len(atoms), 3)))
        ase.io.write(folder / "frame.xyz", atoms)
        (folder / f"{formula}.xyz").write_text((folder / "frame.xyz").read_text() * (10000 // len(atoms)))

    def start(formula, option, value):
        out = folder / f"{formula}_{value}"
        at_once = "--max-time 0 --trust-labels --valid-fraction 0 --batch-atoms 1".split()
        done = mlip("train", folder / f"{formula}.xyz", option, value, *at_once, "--out", out, check=False)
        assert done.returncode == 75, done.stderr
        with h5py.File(out / "checkpoint.h5") as checkpoint:
            run = json.loads(checkpoint["run"][()].tobytes())
        options = run["settings"] | {"model": run["potential"]["model"]}
        return options, json.loads(run["potential"]["settings"])

    return start


def recorded_settings():
    table = rows(section("models.md", "Settings that mlip fills in"))
    return {name for row in table for name in code_in(row["Setting"])}


def documented_defaults(model):
    shared = rows(section("models.md", "Settings that several models have"))
    own = rows(section("models.md", "Settings of one model"))
    cells = {row["Setting"]: row[f"`{model}`"] for row in shared if row[f"`{model}`"]}
    cells |= {row["Setting"]: row["Default"] for row in own if literal(row["Model"]) == model}
    return {literal(name): literal(cell) for name, cell in cells.items()}


@pytest.mark.parametrize("model", SMALL_MODELS)
def test_the_tables_have_each_setting_of_a_model_with_its_default(choices, model):
    _, settings = choices("SiC", "--model", model)
    documented = documented_defaults(model)
    names = {re.sub(r"^layer\d+\.", "layer0.", name) for name in settings}
    assert names - recorded_settings() == documented.keys()
    for name, default in documented.items():
        assert default is None or settings[name] == default, name


def test_the_tables_have_the_settings_that_only_some_potentials_use():
    source = "".join(path.read_text() for path in (ROOT / "core/models").glob("*.[ch]"))
    documented = recorded_settings().union(*map(documented_defaults, SMALL_MODELS))
    optional = set(re.findall(r'_setting\(\w+, "(\w+)"', source))
    assert "xplor_from" in optional
    assert optional <= documented
    for name in recorded_settings():
        assert f'"{name.removeprefix("layer0.")}"' in source


@pytest.mark.parametrize("preset", ["fast", "balanced", "accurate"])
@pytest.mark.parametrize("formula, other_case", [("Si2", "several elements"), ("SiC", "one element")])
def test_the_table_of_presets(choices, preset, formula, other_case):
    options, settings = choices(formula, "--preset", preset)
    text = section("training.md", "Presets")
    stated = {}
    for row in rows(text):
        subject = row["What the preset sets"]
        if subject.startswith("`--") and other_case not in subject:
            stated[code_in(subject)[0].removeprefix("--")] = literal(row[f"`{preset}`"])
    assert {"model", "channels", "epochs"} <= stated.keys()
    if preset == "accurate":
        stated |= {name: json.loads(value) for name, value in re.findall(r"`(\w+)=(\S+)`", text)}
    chosen = options | settings
    assert stated == {name: chosen[name] for name in stated}


# ---- Links ----


def anchors_of(page):
    """As GitHub makes them from the headings."""
    titles = re.findall(r"^#+ (.*)", FENCED.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize(
    "page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: str(page.relative_to(ROOT))
)
def test_links_resolve(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", FENCED.sub("", page.read_text())):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        assert not anchor or anchor in anchors_of(target), link


def test_the_readme_links_to_every_page():
    linked = set(re.findall(r"\]\(docs/([\w-]+\.md)\)", (ROOT / "README.md").read_text()))
    assert linked == {page.name for page in DOCS.glob("*.md")}
