"""Evaluates CEL device selectors with cel-python. Imported only when a selector is met."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from celpy.celparser import CELParseError, CELParser
from celpy.celtypes import BoolType, IntType, MapType, StringType
from celpy.evaluation import Activation, CELEvalError, Evaluator, base_functions

from ..errors import InputError
from ..model.rows import Attribute, Offer
from .cel_library import FUNCTIONS, quantity, semver

#: The API server's limit on an expression's length.
_MAX_LENGTH = 10_240
_MAX_STEPS = 5_000
_MAX_RESULTS = 4096
_MACROS = ("has", "dyn", "all", "exists", "exists_one", "map", "filter", "bind")
#: Kubernetes has other forms of these, too.
_ARGUMENTS = {"bind": 3, "semver": 1, "isSemver": 1} | dict.fromkeys(("all", "exists", "exists_one", "map"), 2)
_VALUES: dict[str, Callable[[str], object]] = {
    "string": StringType,
    "int": lambda text: IntType(int(text)),
    "bool": lambda text: BoolType(text == "true"),
    "version": semver,
    "quantity": quantity,
}
#: Among the names that an expression has read, this means all of them.
_EVERYTHING = ""


class _Watched(MapType):
    """A map that notes which names are read. Without a domain it maps domains, and an unknown one is empty."""

    def __init__(self, read: set[str], domain: str | None = None) -> None:
        super().__init__()
        self._read, self._domain = read, domain

    def __getitem__(self, key: Any) -> Any:
        if self._domain is None:
            return dict.get(self, key, _Watched(self._read, str(key)))
        self._read.add(f"{self._domain}/{key}")
        return super().__getitem__(key)

    def __contains__(self, key: object) -> bool:
        self._read.add(_EVERYTHING if self._domain is None else f"{self._domain}/{key}")
        return super().__contains__(key)

    def __iter__(self) -> Iterator[Any]:
        self._read.add(_EVERYTHING)
        return super().__iter__()

    def __len__(self) -> int:
        self._read.add(_EVERYTHING)
        return super().__len__()

    def keys(self) -> Any:
        self._read.add(_EVERYTHING)
        return super().keys()


def _by_domain(attributes: tuple[Attribute, ...], read: set[str]) -> _Watched:
    domains = _Watched(read)
    for attribute in attributes:
        domain, _, name = attribute.name.partition("/")
        try:
            value: Any = _VALUES[attribute.type](attribute.value)
        except ValueError as error:
            value = CELEvalError(str(error))
        names: Any = domains.setdefault(StringType(domain), _Watched(read, domain))
        names[StringType(name)] = value
    return domains


class _TooLong(Exception):
    pass


class _Evaluator(Evaluator):
    """Adds `cel.bind`, and a limit on work."""

    def __init__(self, ast: Any, activation: Activation, steps: Iterator[int]) -> None:
        super().__init__(ast, activation)
        self._steps = steps

    def sub_evaluator(self, ast: Any) -> "_Evaluator":
        return _Evaluator(ast, self.activation, self._steps)

    def primary(self, tree: Any) -> Any:
        if next(self._steps, None) is None:
            raise _TooLong
        return super().primary(tree)

    def member_dot_arg(self, tree: Any) -> Any:
        if tree.children[1] != "bind":
            return super().member_dot_arg(tree)
        variable, value, body = tree.children[2].children
        name = next(variable.find_data("ident")).children[0].value
        try:
            return self.sub_evaluator(body).evaluate({name: self.visit(value)})
        except CELEvalError as error:
            return error


class Program:
    """Owns a compiled selector and its results. Those are kept by the values that it read, which most devices share."""

    def __init__(self, expression: str) -> None:
        """Raises InputError with the cause alone."""
        if len(expression) > _MAX_LENGTH:
            raise InputError(f"is longer than {_MAX_LENGTH} characters")
        try:
            self._tree = CELParser().parse(expression)
        except CELParseError as error:
            raise InputError(f"cannot be parsed at line {error.line}, column {error.column}") from None
        _check_names(self._tree)
        #: The names read so far, and the results by their values. Replaced together, since threads share programs.
        self._known: tuple[frozenset[str], dict[object, bool | None]] = frozenset(), {}
        try:
            self._evaluate("", Offer("probe"), set())
        except (_TooLong, RecursionError):
            raise InputError("is too long or too deeply nested to evaluate") from None

    def matches(self, driver: str, device: Offer) -> bool | None:
        """Null if the expression fails on the device."""
        names, results = self._known
        with suppress(KeyError):
            return results[_key(names, driver, device)]
        read = set(names)
        try:
            result = self._evaluate(driver, device, read)
        except (_TooLong, RecursionError):
            result = None
        if len(read) > len(names):
            self._known = names, results = frozenset(read), {}
        if len(results) >= _MAX_RESULTS:
            results.clear()
        results[_key(names, driver, device)] = result
        return result

    def _evaluate(self, driver: str, offer: Offer, read: set[str]) -> bool | None:
        fields = {
            "driver": StringType(driver),
            "attributes": _by_domain(offer.attributes, read),
            "capacity": _by_domain(offer.capacity, read),
            "allowMultipleAllocations": BoolType(offer.shareable),
        }
        device = MapType({StringType(name): value for name, value in fields.items()})
        evaluator = _Evaluator(self._tree, Activation(functions=FUNCTIONS), iter(range(_MAX_STEPS)))
        try:
            result = evaluator.evaluate({"device": device})
        except (_TooLong, RecursionError):
            raise
        except Exception:  # The library lets Python's own errors out of ill-typed expressions.
            return None
        return bool(result) if isinstance(result, BoolType) else None


def _key(names: frozenset[str], driver: str, device: Offer) -> object:
    if _EVERYTHING in names:
        return driver, device
    values = [each for each in device.attributes if each.name in names]
    return driver, device.shareable, *values, None, *[each for each in device.capacity if each.name in names]


def _check_names(tree: Any) -> None:
    used, defined = set(), {"device", "cel", *base_functions}
    for node in tree.iter_subtrees():
        if node.data in ("member_object", "dot_ident_arg"):
            raise InputError("builds a message or calls a qualified function, which gangpack does not evaluate")
        if node.data == "ident":
            used.add(str(node.children[0]))
        elif node.data in ("ident_arg", "member_dot_arg"):
            name, *rest = node.children[node.data == "member_dot_arg" :]
            arguments: list[Any] = rest[0].children if rest else []
            is_known = name in _MACROS or name in FUNCTIONS or name in base_functions
            if not is_known or len(arguments) != _ARGUMENTS.get(name, len(arguments)):
                raise InputError(f"calls {name} in a form that gangpack does not evaluate")
            if name in _MACROS and len(arguments) > 1:
                defined.update(str(each.children[0]) for each in arguments[0].find_data("ident"))
    if unknown := used - defined:
        raise InputError(f"names {min(unknown)}, which is not defined")
