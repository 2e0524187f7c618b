"""Copies definitions out of the kit's own modules, with all that they need, into one file."""

from __future__ import annotations
import __future__

import ast
import builtins
import copy
import dis
import functools
import graphlib
import importlib.util
import sys
import types
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_OURS = "pytest_vllm_guards"
_LOADS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS")


class NotPortable(Exception):
    """The code needs more than the standard library."""


class Embedding:
    def __init__(self) -> None:
        self._names: dict[tuple[str, str], str] = {}
        """By its module and its name there, what a definition is called in the file."""
        self._taken = {*dir(builtins), *sys.stdlib_module_names, "main", "scenario"}
        self._imports: set[str] = set()
        self._texts: dict[str, dict[int, str]] = defaultdict(dict)
        """By module and line."""
        self._uses: dict[str, set[str]] = defaultdict(set)
        self._members: dict[str, dict[str, str]] = defaultdict(dict)
        """Of each module that is used as `module.member`."""

    def of(self, thing: Any) -> str:
        """Adds a function or a class, and gives its name in the file."""
        return self.add(thing.__module__, thing.__name__)

    def add(self, module: str, name: str) -> str:
        statements = _definitions(module).get(name, [])
        if not statements:
            raise NotPortable(f"{module} does not define {name} at its top level")
        if isinstance(statements[0], ast.Import | ast.ImportFrom):
            return [self._imported(module, name, each) for each in statements][-1]
        if (module, name) not in self._names:
            self._claim(module, name)
            for each in statements:
                self._copy(module, each)
        return self._names[module, name]

    def text(self) -> str:
        parts = ["\n".join(sorted(self._imports))]
        order = {module: sorted(self._uses[module] - {module}) for module in sorted(self._texts)}
        for module in graphlib.TopologicalSorter(order).static_order():
            parts.append(f"# ---- {module.partition('.')[2]} ----")
            parts += [text for _, text in sorted(self._texts[module].items())]
            if members := self._members.get(module):
                listed = ", ".join(f"{name}={own}" for name, own in members.items())
                parts.append(f"{self._names[module, '']} = types.SimpleNamespace({listed})")
        return "\n\n\n".join(parts) + "\n"

    def _claim(self, module: str, name: str) -> str:
        """Two modules may have the same name for different things."""
        if (module, name) not in self._names:
            last = module.rpartition(".")[2]
            own = name or last
            while own in self._taken:
                own = f"{last}_{own.lstrip('_')}"
            self._taken.add(own)
            self._names[module, name] = own
        return self._names[module, name]

    def _imported(self, module: str, name: str, statement: Any) -> str:
        (alias,) = [each for each in statement.names if _bound_by(each) == name]
        source = _source_of(module, statement) or alias.name
        if source.partition(".")[0] == _OURS:
            if _is_module(source, alias.name):
                self._imports.add("import types")
                return self._claim(f"{source}.{alias.name}", "")
            return self.add(source, alias.name)
        if source.partition(".")[0] not in sys.stdlib_module_names:
            raise NotPortable(f"{module} needs {source}")
        if isinstance(statement, ast.Import):
            self._imports.add(f"import {source}")
            return alias.name if alias.asname else name
        own = self._claim(source, alias.name)
        renamed = "" if own == alias.name else f" as {own}"
        self._imports.add(f"from {source} import {alias.name}{renamed}")
        return own

    def _copy(self, module: str, statement: ast.stmt) -> None:
        if statement.lineno in self._texts[module]:  # It defines several names.
            return
        self._texts[module][statement.lineno] = ""
        used = [*_globals_of(statement), *_defined_by(statement)]
        names = {each: self.add(module, each) for each in used if each in _definitions(module)}
        homes = {own: place for place, own in self._names.items()}
        used_modules = {homes[each][0] for each in names.values() if each in homes}
        self._uses[module] |= {each for each in used_modules if each.startswith(_OURS)}
        for node in ast.walk(statement):
            if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
                home, name = homes.get(names.get(node.value.id, ""), ("", "-"))
                if not name:
                    self._members[home][node.attr] = self.add(home, node.attr)
        changed = {name: own for name, own in names.items() if name != own}
        self._texts[module][statement.lineno] = _text_of(module, statement, changed)


def _text_of(module: str, statement: ast.stmt, changed: dict[str, str]) -> str:
    """With its comments, unless a name in it has to change."""
    if not changed:
        first = min(each.lineno for each in [statement, *getattr(statement, "decorator_list", ())])
        return "\n".join(_source(module).split("\n")[first - 1 : statement.end_lineno])
    statement = copy.deepcopy(statement)
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        statement.name = changed.get(statement.name, statement.name)
    _rename(statement, changed)
    return ast.unparse(statement)


def _rename(node: ast.AST, changed: dict[str, str]) -> None:
    if isinstance(node, ast.Name):
        node.id = changed.get(node.id, node.id)
    if isinstance(node, ast.ClassDef):  # Its fields keep their names.
        fields = [each for each in node.body if isinstance(each, ast.AnnAssign)]
        children = [each for each in ast.iter_child_nodes(node) if each not in fields]
        children += [each.value for each in fields if each.value]
    else:
        children = list(ast.iter_child_nodes(node))
    if isinstance(node, ast.FunctionDef):  # So do its local variables.
        used = set(_globals_of(node))
        changed = {name: own for name, own in changed.items() if name in used}
    for child in children:
        _rename(child, changed)


def _globals_of(statement: ast.stmt) -> list[str]:
    """As the compiler sees them: no local variable, and nothing that is only in an annotation."""
    whole = ast.Module([statement], [])
    codes = [compile(whole, "", "exec", __future__.annotations.compiler_flag)]
    for code in codes:
        codes += [each for each in code.co_consts if isinstance(each, types.CodeType)]
    return [it.argval for code in codes for it in dis.get_instructions(code) if it.opname in _LOADS]


@functools.cache
def _definitions(module: str) -> dict[str, list[ast.stmt]]:
    found = defaultdict(list)
    for statement in ast.parse(_source(module)).body:
        for name in _defined_by(statement):
            found[name].append(statement)
    return dict(found)


def _defined_by(statement: ast.stmt) -> Iterator[str]:
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        yield statement.name
    elif isinstance(statement, ast.Import | ast.ImportFrom):
        yield from map(_bound_by, statement.names)
    elif isinstance(statement, ast.Assign | ast.AnnAssign | ast.AugAssign):
        for target in (
            statement.targets if isinstance(statement, ast.Assign) else [statement.target]
        ):
            yield from (each.id for each in ast.walk(target) if isinstance(each, ast.Name))


def _bound_by(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]


def _source_of(module: str, statement: ast.stmt) -> str:
    """The module that a `from` statement names."""
    if not isinstance(statement, ast.ImportFrom):
        return ""
    name = "." * statement.level + (statement.module or "")
    return importlib.util.resolve_name(name, _spec(module).parent)


def _is_module(package: str, name: str) -> bool:
    return bool(_spec(package).submodule_search_locations and _spec(f"{package}.{name}"))


def _spec(module: str) -> Any:
    return importlib.util.find_spec(module)


@functools.cache
def _source(module: str) -> str:
    return Path(_spec(module).origin).read_text(encoding="utf-8")
