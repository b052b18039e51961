"""The manual's examples run, its links lead somewhere, and it leaves nothing out."""

import doctest
import json
import re
import shlex
import shutil
from pathlib import Path

import gangpack
import pytest
from gangpack.adapters.context import Context
from gangpack.adapters.document import Document
from gangpack.adapters.kubernetes.membership import controller_of
from gangpack.adapters.kubernetes.metadata import Metadata, OwnerReference
from gangpack.adapters.registry import KINDS
from gangpack.cli import main

from tests.reference import build

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").rglob("*.md"))]


def text_of(page):
    return (ROOT / page).read_text()


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text_of(page), re.M | re.S)


def each_page(language=None):
    """Runs a test on every page, or on those with examples in a language."""
    pages = [page for page in PAGES if language is None or blocks(page, language)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@each_page("pycon")
def test_python_examples(page, monkeypatch):
    monkeypatch.chdir(ROOT)
    examples = doctest.DocTestParser().get_doctest("\n".join(blocks(page, "pycon")), {}, page.name, None, 0)
    failed, attempted = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(examples)
    assert attempted and not failed


@each_page("console")
def test_shown_output_is_real(page, monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    for command, shown in (block.split("\n", 1) for block in blocks(page, "console")):
        assert main(shlex.split(command.removeprefix("$ gangpack "))) == command.startswith("$ gangpack audit")
        assert capsys.readouterr().out == shown


def test_the_tutorials_edit_lets_the_gang_start(tmp_path):
    demo = shutil.copytree(ROOT / "examples" / "demo", tmp_path / "demo")
    before, name, after = (demo / "jobs.yaml").read_text().partition("name: finetune")
    (demo / "jobs.yaml").write_text(before + name + after.replace("podset-required", "podset-preferred", 1))
    assert "finetune" in gangpack.schedule(demo).bindings["gang"].to_pylist()


def test_the_example_of_a_workload_kind_is_complete():
    [source] = blocks("docs/architecture.md", "python")
    module = {"__package__": "gangpack.adapters.workloads", "__name__": __name__}
    exec(source, module)
    container = {"name": "main", "resources": {"limits": {build.GPU: 8}}}
    sweep = {"metadata": {"name": "s"}, "spec": {"workers": 2, "template": {"spec": {"containers": [container]}}}}
    document = Document("example.com/v1", "Sweep", json.dumps(sweep).encode(), "<example>")
    rows = module["KIND"].convert(document, Context(gangpack.Config()))
    plan = gangpack.schedule(build.racks([8, 8]), gangpack.Batch.from_rows(rows))
    assert plan.bindings["pod"].to_pylist() == ["s-0", "s-1"]
    owner = OwnerReference(api_version="example.com/v1", kind="Sweep", name="s", controller=True)
    pod = Metadata(name="s-1", owner_references=(owner,))
    member = module["member"](pod, controller_of(pod))
    assert (member.owners, member.index) == ((f"{rows[0].kind}/s",), 1)


def test_the_architecture_names_code_that_exists():
    page = text_of("docs/architecture.md")
    assert [path for path in re.findall(r"`(\w+/[\w./-]*)`", page) if not (ROOT / path).exists()] == []
    named = re.findall(r"`([\w.]+)`,?\s+in\s+`(\w+/[\w./]+)`", page)
    assert named
    assert [name for name, path in named if not set(name.split(".")) <= set(re.findall(r"\w+", text_of(path)))] == []


def test_the_export_command_covers_every_kind():
    pattern = "|".join(re.findall(r"^\w+='(.*)'$", text_of("docs/plan.md"), re.M))
    names = [f"{kind.plural}.{kind.group}".rstrip(".") for kind in KINDS]
    assert [name for name in names if not re.fullmatch(pattern, name)] == ["configmaps"]


def test_every_public_name_is_documented():
    page = text_of("docs/python.md")
    methods = [name for kind in (gangpack.Scheduler, gangpack.Plan) for name in vars(kind) if name[0] != "_"]
    assert [name for name in [*gangpack.__all__, *methods] if not re.search(rf"[`.]{name}\b", page)] == []


def test_every_plan_column_is_documented():
    plan, page = gangpack.schedule(ROOT / "examples" / "demo"), text_of("docs/plan.md")
    tables = (plan.bindings, plan.nominations, plan.evictions, plan.gangs, plan.warnings)
    assert [name for table in tables for name in table.column_names if f"`{name}`" not in page] == []


def anchors(page):
    """As GitHub makes them from headings."""
    prose = re.sub(r"^```.*?^```", "", text_of(page), flags=re.M | re.S)
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in re.findall(r"^#+ (.*)", prose, re.M)}


def broken_links(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text_of(page)):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            yield path, anchor


def test_broken_links_are_found(tmp_path):
    page = tmp_path / "a.md"
    page.write_text("# The `plan`'s rows\n```\n# code\n```\n[a](#the-plans-rows) [b](a.md) [c](a.md#code) [d](b.md)")
    assert list(broken_links(page)) == [("a.md", "code"), ("b.md", "")]


@each_page()
def test_links_lead_somewhere(page):
    assert list(broken_links(page)) == []


def test_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"({page.relative_to(ROOT)})" not in text_of("README.md")] == []
