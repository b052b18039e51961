"""docs/serve.md describes the protocol as it is. Running this module rewrites the page's schemas."""

from pathlib import Path

import gangpack
import msgspec
from gangpack.engine.model.rows import TABLES
from gangpack.services.flight.wire import PLAN_TABLES, Command

from ..files.test_batch_page import comments, default_of

PAGE = Path(__file__).parents[2] / "docs" / "serve.md"
MARKER = (
    "<!-- Generated from services/flight/wire.py and the engine's schemas by: python -m tests.serve.test_page -->\n"
)


def json_type(schema):
    if "anyOf" in schema:
        return " or ".join(map(json_type, schema["anyOf"]))
    if "enum" in schema:
        return ", ".join(f"`{value}`" for value in schema["enum"])
    return f"list of {json_type(schema['items'])}" if "items" in schema else schema["type"]


def current_page():
    types, plan = msgspec.json.schema(Command)["$defs"]["Command"]["properties"], gangpack.Scheduler().schedule()
    lines = ["## The command", "", "| Field | Type | Default | Meaning |", "|---|---|---|---|"]
    for field in msgspec.inspect.type_info(Command).fields:
        meaning = comments(Command).get(field.name, "")
        lines.append(f"| `{field.name}` | {json_type(types[field.name])} | {default_of(field)} | {meaning} |")
    lines += ["", "## What is applied", "", ", ".join(f"[`{name}`](batch.md#{name})" for name in TABLES)]
    lines += ["", "## The plan", "", "[The columns' meanings](cli.md#the-plan). More may be added.", ""]
    lines += ["| Column | Fields of its structs |", "|---|---|"]
    for name in PLAN_TABLES:
        fields = ", ".join(f"`{field.name}: {field.type}`" for field in getattr(plan, name).schema)
        lines.append(f"| `{name}` | {fields} |")
    return "\n".join([PAGE.read_text().partition(MARKER)[0] + MARKER, *lines, ""])


def test_schemas_are_current():
    assert PAGE.read_text() == current_page(), "run: python -m tests.serve.test_page"


if __name__ == "__main__":
    PAGE.write_text(current_page())
