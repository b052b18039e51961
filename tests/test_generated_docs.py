"""The pages of docs/reference/ describe the code as it is. Running this module rewrites them."""

import argparse
import ast
import inspect
import re
from pathlib import Path

import gangpack
import msgspec
import pytest
from gangpack.analysis.simulation.study import POLICIES, Study
from gangpack.cli.dispatch import build_parser
from gangpack.engine.model.arrow.schema import arrow_type, describe, is_nullable, map_values, without_null
from gangpack.engine.model.rows import TABLES
from gangpack.services.flight.wire import PLAN_TABLES, Command
from msgspec.inspect import LiteralType, StructType, TupleType, VarTupleType

FOLDER = Path(__file__).parents[1] / "docs" / "reference"
REWRITE = "python -m tests.test_generated_docs"


def table(headings, rows):
    lines = (" | ".join(cell.replace("|", r"\|") for cell in row) for row in (headings, ["---"] * len(headings), *rows))
    return "\n".join(f"| {line} |" for line in lines)


def as_json(value):
    return f"`{msgspec.json.format(msgspec.json.encode(value), indent=0).decode()}`"


def default_of(field):
    if field.required:
        return "required"
    value = field.default_factory() if field.default is msgspec.NODEFAULT else field.default
    if isinstance(value, msgspec.Struct):
        return "all defaults"
    return "empty" if value in ((), {}, "") else as_json(value)


def comments(cls):
    """The `#:` lines above each field."""
    pairs = re.findall(r"((?:^    #: .*\n)+)    (\w+):", inspect.getsource(cls), re.M)
    return {name: " ".join(text.replace("#:", "").split()) for text, name in pairs}


def summary(cls):
    """The class's own docstring, not one that it inherits."""
    return ast.get_docstring(ast.parse(inspect.getsource(cls)).body[0])


def field_table(cls, type_of):
    rows = [
        (f"`{field.name}`", type_of(field), default_of(field), comments(cls).get(field.name, ""))
        for field in describe(cls).fields
    ]
    return table(("Name", "Type", "Default", "Meaning"), rows)


def arrow_type_name(target, structs):
    """Adds the structs that it meets to `structs`."""
    target = without_null(target)
    if values := map_values(target):
        return f"map of {arrow_type_name(values, structs)}"
    if isinstance(target, VarTupleType):
        return f"list of {arrow_type_name(target.item_type, structs)}"
    if isinstance(target, TupleType):
        return f"pair of {arrow_type_name(target.item_types[0], structs)}"
    if isinstance(target, LiteralType):
        return ", ".join(f"`{value}`" for value in target.values)
    if isinstance(target, StructType):
        tables = {row_type: name for name, row_type in TABLES.items()}
        if target.cls not in tables and target.cls not in structs:
            structs.append(target.cls)
        return f"[{target.cls.__name__}](#{tables.get(target.cls, target.cls.__name__.lower())})"
    return str(arrow_type(target))


def json_type_name(schema):
    if "$ref" in schema:
        name = schema["$ref"].rpartition("/")[2]
        return "[Config](config.md)" if name == "Config" else f"[{name}](#{name.lower()})"
    if "anyOf" in schema:
        return " or ".join(map(json_type_name, schema["anyOf"]))
    if "enum" in schema:
        return ", ".join(f"`{value}`" for value in schema["enum"])
    if "additionalProperties" in schema:
        return f"map of {json_type_name(schema['additionalProperties'])}"
    return f"list of {json_type_name(schema['items'])}" if "items" in schema else schema["type"]


def json_field_table(cls):
    properties = msgspec.json.schema(cls)["$defs"][cls.__name__]["properties"]
    return field_table(cls, lambda field: json_type_name(properties[field.name]))


def settings(root):
    """A table for the class, and a section for each other class of its module that it holds."""
    yield json_field_table(root)
    for name in msgspec.json.schema(root)["$defs"]:
        cls = vars(inspect.getmodule(root)).get(name)
        if cls and cls is not root and cls.__module__ == root.__module__:
            yield from (f"## {name}", summary(cls), json_field_table(cls))


def batch_page():
    structs = []

    def type_of(field):
        return arrow_type_name(field.type, structs) + (", or null" if is_nullable(field.type) else "")

    yield from ("# The tables of a Batch", "[Passing Arrow tables](../arrow.md) says how to use them.", "## Tables")
    for name, cls in TABLES.items():
        yield from (f"### {name}", summary(cls), field_table(cls, type_of))
    yield "## Structs"
    # The list grows as its members are described.
    for cls in structs:
        yield from (f"### {cls.__name__}", summary(cls), field_table(cls, type_of))


def usage_of(action):
    value = "|".join(action.choices) if action.choices else action.metavar or action.dest.upper()
    if not action.option_strings:
        return f"`{value}{'...' if action.nargs in ('*', '+') else ''}`"
    return f"`{action.option_strings[0]}`" if action.nargs == 0 else f"`{action.option_strings[0]} {value}`"


def commands_page():
    [commands] = [action for action in build_parser()._actions if isinstance(action, argparse._SubParsersAction)]
    yield from ("# Commands", "`gangpack COMMAND --help` prints the same.")
    for name, parser in commands.choices.items():
        arguments = [action for action in parser._actions if action.dest != "help"]
        assert all(action.help for action in arguments), f"an argument of {name} has no help"
        rows = [(usage_of(action), action.help % vars(action)) for action in arguments]
        yield from (f"## {name}", parser.description.strip(), table(("Argument", "Meaning"), rows))


def config_page():
    assert set(comments(gangpack.Config)) == set(gangpack.Config.__struct_fields__), "a key has no comment"
    yield "# Configuration"
    yield (
        "`--config FILE` takes one YAML or JSON mapping, as in [examples/config.yaml](../../examples/config.yaml).\n"
        "In Python the same keys are arguments of `gangpack.Config`. Times are in seconds."
    )
    yield from settings(gangpack.Config)


def flight_page():
    plan = gangpack.Scheduler().schedule()
    yield from ("# Flight messages", "[Serving other languages](../serve.md) describes the calls.")
    yield from ("## The command", json_field_table(Command))
    yield from ("## What is applied", ", ".join(f"[`{name}`](batch.md#{name})" for name in TABLES))
    yield from ("## The plan", "[The columns' meanings](../plan.md#the-plans-tables). More may be added.")
    rows = [
        (f"`{name}`", ", ".join(f"`{field.name}: {field.type}`" for field in getattr(plan, name).schema))
        for name in PLAN_TABLES
    ]
    yield table(("Column", "Fields of its structs"), rows)


def changes(struct):
    """Its fields that differ from the defaults."""
    defaults = msgspec.structs.asdict(type(struct)())
    changed = {key: value for key, value in msgspec.structs.asdict(struct).items() if value != defaults[key]}
    return {key: changes(value) if isinstance(value, msgspec.Struct) else value for key, value in changed.items()}


def study_page():
    yield from (
        "# Study settings",
        "These are the keys of a [simulation](../simulate.md)'s study. Times are in seconds.",
    )
    yield from settings(Study)
    yield "## Built-in policies"
    yield table(("Name", "Settings"), [(f"`{name}`", as_json(changes(each))) for name, each in POLICIES.items()])


PAGES = {
    "batch.md": batch_page,
    "commands.md": commands_page,
    "config.md": config_page,
    "flight.md": flight_page,
    "study.md": study_page,
}


def current_text(name):
    return "\n\n".join([f"<!-- Generated from the code by: {REWRITE} -->", *filter(None, PAGES[name]())]) + "\n"


@pytest.mark.parametrize("name", PAGES)
def test_page_is_current(name):
    assert (FOLDER / name).read_text() == current_text(name), f"run: {REWRITE}"


def test_the_folder_holds_only_generated_pages():
    assert {page.name for page in FOLDER.iterdir()} == set(PAGES)


if __name__ == "__main__":
    for page in PAGES:
        (FOLDER / page).write_text(current_text(page))
