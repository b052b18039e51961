"""Reads an inventory: a sheet with a row for each node."""

from ...adapters.files.sheet import read_sheet
from ...engine.errors import InputError
from .inventory import Inventory

#: The first of these that the sheet has names the nodes.
_NODE_HEADINGS = ("node", "node_name", "nodename", "hostname", "host_name", "name", "host")
_BLANKS = frozenset(("-", "n/a", "#n/a", "na", "null", "none", "nan", "?", "tbd"))


def read_inventory(source: object) -> Inventory:
    sheet = read_sheet(source, [(each,) for each in _NODE_HEADINGS])
    key = next(each for each in _NODE_HEADINGS if each in sheet.columns)
    headings = tuple(each for each in sheet.columns if each and each != key)
    rows: dict[str, tuple[str, ...]] = {}
    firsts: dict[str, tuple[int, tuple[str, ...]]] = {}
    problems = []
    for row, values in enumerate(zip(*(sheet.columns[each] for each in (key, *headings)), strict=True)):
        name, cells = _text(values[0]), tuple(map(_text, values[1:]))
        first, before = firsts.setdefault(name.casefold(), (row, cells))
        if not any(map(str.isalnum, name)):
            continue  # an empty slot, a subtotal or a ruled line
        if before != cells:
            problems.append(f"{sheet.place(row)}: {name} is listed with other values at {sheet.place(first)}")
        elif first == row:
            rows[name] = cells
    if problems or not rows:
        raise InputError(problems or f"{sheet.name}: lists no node in its column {key}")
    return Inventory(sheet.name, headings, rows)


def _text(value: object) -> str:
    """Without the marks that keep a spreadsheet from reading text as a number."""
    text = "" if value is None else str(value).replace("\0", "").strip()
    text = text[2:-1] if text.startswith('="') and text.endswith('"') else text.removeprefix("'")
    return "" if text.casefold() in _BLANKS else text
