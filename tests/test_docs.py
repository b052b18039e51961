"""The manual's examples run, and its references are complete."""

import argparse
import doctest
import json
import re
import shlex
from pathlib import Path

import gangpack
import msgspec
import pytest
from gangpack.adapters.registry import KINDS
from gangpack.cli import main
from gangpack.cli.dispatch import build_parser

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def text_of(page):
    return (ROOT / page).read_text()


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text_of(page), re.M | re.S)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "pycon")], ids=lambda page: page.name)
def test_python_examples(page, monkeypatch):
    monkeypatch.chdir(ROOT)
    examples = doctest.DocTestParser().get_doctest("\n".join(blocks(page, "pycon")), {}, page.name, None, 0)
    failed, attempted = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(examples)
    assert attempted and not failed


@pytest.mark.parametrize("page", ["README.md", "docs/cli.md", "docs/explain.md", "docs/audit.md"])
def test_shown_output_is_real(page, monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    examples = [block.split("\n", 1) for block in blocks(page, "console")]
    assert examples
    for command, shown in examples:
        assert main(shlex.split(command.removeprefix("$ gangpack "))) == command.startswith("$ gangpack audit")
        assert capsys.readouterr().out == shown


def test_every_config_key_has_its_default():
    rows = re.findall(r"^\| `(\w+)` \| `(.*?)` \|", text_of("docs/config.md"), re.M)
    defaults = json.loads(msgspec.json.encode(gangpack.Config()))
    assert {key: json.loads(default) for key, default in rows} == defaults


def test_every_command_and_flag_is_documented():
    [commands] = [action for action in build_parser()._actions if isinstance(action, argparse._SubParsersAction)]
    manual = "".join(map(text_of, PAGES))
    for name, parser in commands.choices.items():
        assert f"gangpack {name}" in text_of("docs/cli.md")
        flags = [action.option_strings[0] for action in parser._actions[1:] if action.option_strings]
        assert [flag for flag in flags if not re.search(rf"[`\[ ]{flag}\b", manual)] == []


def test_the_export_command_covers_every_kind():
    pattern = "|".join(re.findall(r"^\w+='(.*)'$", text_of("docs/cli.md"), re.M))
    names = [f"{kind.plural}.{kind.group}".rstrip(".") for kind in KINDS]
    assert [name for name in names if not re.fullmatch(pattern, name)] == ["configmaps"]


def test_every_public_name_is_documented():
    page = text_of("docs/python.md")
    methods = [name for kind in (gangpack.Scheduler, gangpack.Plan) for name in vars(kind) if name[0] != "_"]
    assert [name for name in [*gangpack.__all__, *methods] if not re.search(rf"[`.]{name}\b", page)] == []


def test_every_plan_column_is_documented():
    plan, page = gangpack.schedule(ROOT / "examples" / "demo"), text_of("docs/cli.md")
    tables = (plan.bindings, plan.nominations, plan.evictions, plan.gangs, plan.warnings)
    assert [name for table in tables for name in table.column_names if f"`{name}`" not in page] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", text_of(page))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in text_of("README.md")] == []
