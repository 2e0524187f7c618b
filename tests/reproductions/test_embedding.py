"""What a script holds of the kit runs with the standard library alone, and values stay data."""

import ast
import math
import subprocess
import sys

import hypothesis
import pytest
from hypothesis import strategies as st

from pytest_vllm_guards.checks.scenario import FUNCTIONS
from pytest_vllm_guards.contract import Description
from pytest_vllm_guards.contract.requirements import REQUIREMENTS
from pytest_vllm_guards.reproductions import entries
from pytest_vllm_guards.reproductions.embedding import Embedding, NotPortable
from pytest_vllm_guards.reproductions.literals import Literals
from pytest_vllm_guards.runner.catalogue import catalogue
from pytest_vllm_guards.targets.http.dialects import DIALECTS

SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text()


def test_every_rule_and_dialect_can_be_embedded(tmp_path):
    guards = dict.fromkeys(each.guard for each in REQUIREMENTS.values())
    catalogue(guards, Description(name="", version="", capabilities=()))  # It imports the rules.
    code = Embedding()
    ours = [each for each in FUNCTIONS.values() if each.__module__.startswith("pytest_vllm_guards")]
    # These need numpy. They judge logits that only the kit can set, so their scripts run the kit.
    ours = [each for each in ours if not each.__module__.endswith(".cases.sampled")]
    assert len(ours) > 30
    for each in (*ours, entries.through_a_server):
        code.of(each)
    Literals(code).of([*DIALECTS.values()])
    assert late_imports(code) == set()
    code.of(entries.through_the_library)
    file = tmp_path / "all.py"
    file.write_text(f"from __future__ import annotations\n{code.text()}")
    subprocess.run([sys.executable, "-I", "-S", file], check=True)
    assert late_imports(code) <= {"typing_extensions"}  # vLLM brings that along.


def late_imports(code):
    """An import inside a function is not followed, and would fail only as that runs."""
    imports = (it for it in ast.walk(ast.parse(code.text())) if isinstance(it, ast.ImportFrom))
    names = {"." * each.level + (each.module or "") for each in imports}
    return {each for each in names if each.partition(".")[0] not in sys.stdlib_module_names}


def test_code_that_needs_another_package_is_refused():
    with pytest.raises(NotPortable, match="needs psutil"):
        Embedding().add("pytest_vllm_guards.isolation.watch", "Watch")


@hypothesis.example(["(" * 60_000 + "b\ud800" + ")" * 60_000, [7] * 999, [*range(50), 60, 61]])
@hypothesis.example([f"w{n}" for n in range(1025)])
@hypothesis.example({str(n): 1.0 for n in range(1025)})
@hypothesis.settings(max_examples=25, derandomize=True)
@hypothesis.given(
    st.recursive(SCALARS, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner))
)
def test_a_literal_is_its_value_and_only_data(value):
    literal = Literals(Embedding()).of
    text = literal(value)
    names = {each.id for each in ast.walk(ast.parse(text)) if isinstance(each, ast.Name)}
    assert names <= {"float", "list", "range", "str", "n"}
    assert eval(text) == value
    assert len(text) < 5000
    assert math.isnan(eval(literal(math.nan)))
