"""How the command line is parsed, and what its help and its errors say."""

import re
import runpy
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest

import rotrbm
from rotrbm.cli import COMMANDS, app
from rotrbm.io import Options, write_image

NAMES = [command.__name__ for commands in COMMANDS.values() for command in commands]


def parse(line):
    return app.parse_args(line.split(), exit_on_error=False)[1].arguments


def listed(run, command):
    return set(re.findall(r"^│ [ *]*(--[\w-]+)", run(command, "--help").out, re.MULTILINE))


def test_the_reference_is_current():
    generator = runpy.run_path(str(Path(__file__).parents[2] / "docs/reference/generate_commands.py"))
    page = generator["PAGE"].read_text("utf-8")
    assert page == generator["page"](), "Run python docs/reference/generate.py"
    assert all(f"\n### {name}\n" in page for name in NAMES)


def test_every_keyword_of_reading_is_an_option(run):
    assert {"--" + field.name.replace("_", "-") for field in fields(Options)} <= listed(run, "fit")


def test_help_lists_what_applies(run):
    assert {"--find", "--diameter", "--channel-files"} <= listed(run, "segment")
    assert not {"--masks", "--tiles", "--min-area", "--channels", "--labels"} & listed(run, "segment")
    assert {"--epochs", "--paper"} <= listed(run, "fit") - listed(run, "compare")
    assert "RBMs" not in run("compare", "--help").out


def test_values_arrive_as_they_were_typed():
    found = parse(
        r"cluster m --find 0 --labels -(\d+) --channels 0,1 in --intensity -5 9 --no-grey --key none "
        "--masks none -k3 --skip-bad --seed=010"
    )
    assert (found["paths"], found["clusters"], found["seed"]) == ((Path("m"), Path("in")), 3, 10)
    assert found["reading"].given() == {
        "find": "0",
        "labels": r"-(\d+)",
        "channels": "0,1",
        "intensity": (-5, 9),
        "grey": False,
        "key": "none",
        "masks": Path("none"),
        "skip_bad": True,
    }
    assert parse('search in -q ["a"] -q none --query 1')["query"] == ['["a"]', "none", "1"]
    assert parse("compare in --metadata m --by 1 --control None -o none")["control"] == "None"


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("explor in", "explore"),
        ("fit in -o x --mask m", "--masks"),
        ("cluster in --clusers 3", "--clusters"),
        ("fit in", "--output"),
        ("cluster", "IMAGES"),
        ("overlay t.csv -c a -o out", "IMAGES"),
        ("fit in more -o x", "more"),
        ("fit in -o x --size 3.5", "3.5 is not a whole number"),
        ("fit in -o x --seed -1", "--seed"),
        ("fit in -o x --epochs 0", "--epochs"),
        ("fit in -o x --min-area big", "--min-area"),
        ("label in -o x --port 70000", "--port"),
        ("demo --fields --plate", "give one"),
    ],
)
def test_a_mistyped_command_has_status_2(run, command, words):
    result = run(*command.split())
    assert (result.status, result.out, len(result.err.splitlines())) == (2, "", 1)
    assert words in result.err


def test_the_version_and_the_list_of_commands(run):
    assert run("--version") == (0, f"rotrbm {rotrbm.__version__}\n", "")
    assert run().status == 2 and run().out == run("-h").out
    assert all(name in run("-h").out for name in NAMES)


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("measure in --box 9", "--box 9 needs --points or --masks or --find."),
        ("measure in --project top", "--project top must be"),
        ("measure bad", "replace the file, or pass --skip-bad."),
        ("overlay t.csv in --masks in -c k --kind x -o out", "--kind takes one of"),
        ("fit in -o x --framing frame --centre", "--framing frame leaves images as they are"),
    ],
)
def test_errors_name_options_and_not_keywords(run, command, words):
    for name in ("in/a.png", "bad/a.png"):
        write_image(name, 255 * np.tri(20, dtype=np.uint8))
    Path("bad/a.png").write_text("no picture")
    Path("t.csv").write_text("id,k\n")
    error = run(*command.split()).err.splitlines()[-1]
    assert words in error and "=" not in error
    with pytest.raises(rotrbm.InputError, match="box=9"):
        rotrbm.open_images("in", box=9)


@pytest.mark.slow
def test_the_library_does_not_load_the_parser():
    script = "import sys, rotrbm.io; sys.exit('cyclopts' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
