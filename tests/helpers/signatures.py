"""The names that the docs tell users to import, as lists of facts.

A later release keeps each fact, and may add any but one that begins with "needs": that would be a
new demand on the caller.
"""

import dataclasses
import enum
import importlib
import inspect
import pkgutil
import typing

KIT = "pytest_vllm_guards"
MODULES = (
    *("contract", "contract.stepping", "contract.oracle"),
    *("vocab", "doubles", "doubles.strategies"),
)
NAMES = ("errors:GuardsError", "doubles.weightless:WeightlessEngine", "targets.vllm:VllmTarget")
_HANDED_OUT = "doubles.weightless:WeightlessEngine"  # Only a fixture makes one.
_PROTOCOLS = {"__call__", "__contains__", "__enter__", "__getitem__", "__iter__", "__len__"}


def broken(released, current):
    """What a program that was written against `released` would trip over."""
    problems = [f"{name} is gone" for name in released if name not in current]
    for name in released.keys() & current.keys():
        old, new = set(released[name]), set(current[name])
        problems += [f"{name} lost: {each}" for each in old - new if not each.startswith("needs")]
        problems += [f"{name} now {each}" for each in new - old if each.startswith("needs")]
    return sorted(problems)


def public_names():
    modules = {each: importlib.import_module(f"{KIT}.{each}") for each in MODULES}
    listed = [f"{each}:{name}" for each, module in modules.items() for name in module.__all__]
    found = {}
    for name in (*listed, *NAMES):
        thing = pkgutil.resolve_name(f"{KIT}.{name}")
        found[name] = facts(thing)
        if inspect.isclass(thing):
            found |= {f"{name}.{each}": its for each, its in _members(thing)}
    found.pop(f"{_HANDED_OUT}.__init__", None)
    return found


def facts(thing):
    if inspect.isclass(thing):
        return list(_class_facts(thing))
    if inspect.isroutine(thing):
        return list(_parameters(thing))
    values = thing if isinstance(thing, tuple) else typing.get_args(thing)
    return [f"holds {each!r}" for each in values]


def _class_facts(kind):
    if issubclass(kind, BaseException):
        yield from (f"is a {each.__name__}" for each in kind.__mro__[1:-2])
    if issubclass(kind, enum.Enum):
        yield from (f"has {each.name} = {each.value!r}" for each in kind)
    if dataclasses.is_dataclass(kind):
        names = (each.name for each in dataclasses.fields(kind))
        yield from (f"has {each}" for each in names if not each.startswith("_"))
        if kind.__hash__ is not None:
            yield "is hashable"
    yield from (f"needs {each}" for each in sorted(getattr(kind, "__abstractmethods__", ())))


def _members(kind):
    if issubclass(kind, enum.Enum):
        return
    ours = (each for each in kind.__mro__ if each.__module__.startswith(KIT))
    fields = getattr(kind, "__dataclass_fields__", ())
    for name in sorted({name for each in ours for name in vars(each) if name not in fields}):
        if not name.startswith("_") or name in {"__init__", *_PROTOCOLS}:
            member = getattr(kind, name)
            yield name, list(_parameters(member)) if inspect.isfunction(member) else _bound(member)


def _bound(member):
    return list(_parameters(member)) if inspect.ismethod(member) else []


def _parameters(function):
    parameters = inspect.signature(function).parameters.values()
    for place, each in enumerate(each for each in parameters if each.name != "self"):
        if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            yield "takes *" if each.kind is each.VAR_POSITIONAL else "takes **"
            continue
        yield f"takes {each.name}"
        if each.kind is not each.KEYWORD_ONLY:
            yield f"{each.name} is number {place + 1}"
        if each.default is each.empty:
            yield f"needs {each.name}"
        elif isinstance(each.default, int | float | str | tuple | None):
            yield f"{each.name} = {each.default!r}"
