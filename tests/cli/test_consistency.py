"""One name has one meaning in every command, and the command line and Python take the same options."""

import inspect
import re
from collections import defaultdict
from pathlib import Path

import pytest
import typer
from checks import refused

import periop
from periop.cli.app import build_app, run
from periop.messages import flag
from periop.options import several


def commands_in(command, path=()):
    if not hasattr(command, "commands"):
        return {" ".join(path): command}
    return {
        name: found
        for word, each in command.commands.items()
        for name, found in commands_in(each, (*path, word)).items()
    }


COMMANDS = commands_in(typer.main.get_command(build_app()))
# An option that says what to make, or that English leaves no other name for, differs between commands.
OWN_MEANING = {"--out", "--method", "--deaths", "--since"}
PRESENTATION = {"json", "report", "save", "save_cases"}
FUNCTIONS = {
    "score": periop.score_folder,
    "validate": periop.validate,
    "pool": periop.pool,
    "recalibrate": periop.recalibrate,
    "develop": periop.develop,
    "monitor": periop.monitor,
    "funnel": periop.funnel,
    "plan": periop.plan,
    "congenital score": periop.congenital.score,
    "congenital monitor": periop.congenital.monitor,
    "congenital develop": periop.congenital.develop,
    "ehr extract": periop.extract,
    "ehr pull": periop.pull,
    "ehr train": periop.train,
}


def options_of(name):
    return {each.name: each for each in COMMANDS[name].params if each.param_type_name == "option"}


def test_an_option_means_the_same_in_every_command():
    meanings = defaultdict(set)
    for name in COMMANDS:
        for option in options_of(name).values():
            if (name, option.name) != ("platform log", "patient"):  # one patient, not a column
                meanings[option.opts[0]].add(re.split(r"(?<=\.) (?=[A-Z])", option.help)[0])
    assert {name for name, said in meanings.items() if len(said) > 1} == OWN_MEANING


@pytest.mark.parametrize("name", COMMANDS)
def test_every_argument_and_option_is_explained(name, capsys):
    assert all(each.help and each.help.endswith(".") for each in COMMANDS[name].params)
    assert run([*name.split(), "--help"]) == 0
    assert f"periop {name}" in (shown := capsys.readouterr().out)
    assert "<bool>" not in shown


@pytest.mark.parametrize("name", FUNCTIONS)
def test_options_are_the_functions_keywords_and_state_its_defaults(name):
    _, *named = inspect.signature(FUNCTIONS[name]).parameters.values()
    python_only = {"progress", "keep_totals", "synthetic", *["predictors"] * (name == "validate")}
    options = options_of(name)
    command_only = {*PRESENTATION, *["out"] * (name == "congenital score")}
    assert set(options) - command_only == {each.name for each in named} - python_only
    assert all(option.opts == [flag(keyword)] for keyword, option in options.items())
    for each in named:
        for default in several(each.default):
            if each.name in options and type(default) in (int, float, str):
                assert str(default) in options[each.name].help.partition("By default, ")[2], each.name


def test_the_manual_lists_the_keywords_that_differ_from_their_options():
    page = (Path(__file__).parents[2] / "docs/reference/options.md").read_text(encoding="utf-8")
    for name in FUNCTIONS:
        for keyword, option in options_of(name).items():
            if option.opts[0] != f"--{keyword.replace('_', '-')}":
                assert re.search(rf"`{option.opts[0]}\b.*`{keyword}=", page), keyword


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("validate t.csv --outcome died --outcome dead --model sort", "--outcome takes one value"),
        ("recalibrate t.csv --outcome died --model sort --model srs", "--model takes one value"),
        ("funnel t.csv --unit a --cases b --deaths c --report funnel.pdf", "must end in one of .html"),
        (
            "funnel t.csv --unit a --cases b --deaths c --report out --save out",
            "--report and --save name the same",
        ),
        ("congenital develop t.csv --out m.html --report m.html", "--out and --report name the same"),
        ("plan t.csv --date date --model sort --save t.csv", "Cannot use the folder t.csv"),
        ("ehr train t.csv --mortality died=soon", "Write it like --mortality died=30"),
        ("develop t.csv --outcome died --predictor a --code a --code a=icd9", '--code names "a" twice'),
    ],
)
def test_mistakes_are_refused_before_the_table_is_read(command, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "t.csv").touch()
    assert run(command.split()) == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(("keyword", "hint"), [("cut", '"cuts"'), ("map", '"mapping"'), ("fold", '"folds"')])
def test_a_wrong_keyword_is_pointed_to_the_right_one(keyword, hint):
    with pytest.raises(TypeError, match=hint):
        periop.develop("t.csv", "died", "age", **{keyword: None})


def test_validate_does_not_guess_what_kind_a_predictor_is():
    with refused("validate.predictor_kind"):
        periop.validate("t.csv", "died", predictors=["asa"])
