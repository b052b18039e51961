"""docs/batch.md describes the model as it is. Running this module rewrites the page's schemas."""

import ast
import doctest
import inspect
import re
from pathlib import Path

import msgspec
from gangpack.engine.model import rows as model
from gangpack.engine.model.arrow.schema import arrow_type, describe, is_nullable, map_values, without_null
from msgspec.inspect import LiteralType, StructType, TupleType, VarTupleType

PAGE = Path(__file__).parents[2] / "docs" / "batch.md"
MARKER = "<!-- Generated from engine/model/rows.py by: python -m tests.files.test_batch_page -->\n"


def type_name(target, structs):
    target = without_null(target)
    if values := map_values(target):
        return f"map of {type_name(values, structs)}"
    if isinstance(target, VarTupleType):
        return f"list of {type_name(target.item_type, structs)}"
    if isinstance(target, TupleType):
        return f"pair of {type_name(target.item_types[0], structs)}"
    if isinstance(target, LiteralType):
        return ", ".join(f"`{value}`" for value in target.values)
    if isinstance(target, StructType):
        tables = {row_type: name for name, row_type in model.TABLES.items()}
        if target.cls not in tables and target.cls not in structs:
            structs.append(target.cls)
        return f"[{target.cls.__name__}](#{tables.get(target.cls, target.cls.__name__.lower())})"
    return str(arrow_type(target))


def default_of(field):
    if field.required:
        return "required"
    value = field.default_factory() if field.default is msgspec.NODEFAULT else field.default
    if isinstance(value, msgspec.Struct):
        return "all defaults"
    return "empty" if value in ((), {}, "") else f"`{msgspec.json.encode(value).decode()}`"


def comments(cls):
    """The `#:` lines above each field."""
    pairs = re.findall(r"((?:^    #: .*\n)+)    (\w+):", inspect.getsource(cls), re.M)
    return {name: " ".join(text.replace("#:", "").split()).replace("|", r"\|") for text, name in pairs}


def section(title, cls, structs):
    summary = ast.get_docstring(ast.parse(inspect.getsource(cls)).body[0])
    lines = [f"### {title}", "", *([summary, ""] if summary else [])]
    lines += ["| name | type | default | meaning |", "|---|---|---|---|"]
    for field in describe(cls).fields:
        kind = type_name(field.type, structs) + (", or null" if is_nullable(field.type) else "")
        lines.append(f"| `{field.name}` | {kind} | {default_of(field)} | {comments(cls).get(field.name, '')} |")
    return "\n".join(lines) + "\n"


def current_page():
    structs = []
    parts = ["## Tables\n", *(section(name, cls, structs) for name, cls in model.TABLES.items()), "## Structs\n"]
    # The list grows as its members are described.
    parts += (section(cls.__name__, cls, structs) for cls in structs)
    return "\n".join([PAGE.read_text().partition(MARKER)[0] + MARKER, *parts])


def test_schemas_are_current():
    assert PAGE.read_text() == current_page(), "run: python -m tests.files.test_batch_page"


def test_examples():
    text = "\n".join(re.findall(r"^```pycon\n(.*?)^```", PAGE.read_text(), re.M | re.S))
    failed, attempted = doctest.DocTestRunner().run(doctest.DocTestParser().get_doctest(text, {}, PAGE.name, None, 0))
    assert attempted and not failed


if __name__ == "__main__":
    PAGE.write_text(current_page())
