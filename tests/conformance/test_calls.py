"""How the guard `calls` finds a model's syntax, and what it asks of a model with no script."""

import ast
import dataclasses

import pytest
from faults import built_with
from in_process import judgements, run_of

from pytest_vllm_guards.contract import Capability, Config
from pytest_vllm_guards.contract.syntaxes import SYNTAXES, Syntax
from pytest_vllm_guards.runner.catalogue import catalogue
from pytest_vllm_guards.targets.reference import ReferenceTarget
from pytest_vllm_guards.targets.reference.api.bodies import Reader
from pytest_vllm_guards.targets.reference.api.parsing import Parser
from pytest_vllm_guards.targets.weightless import chat_model, structural_tags


class Deaf(Parser):
    def call(self, text):
        return None


class Heedless(Reader):
    def decode(self, data, kind):
        return super().decode(data.replace(b"response_format", b"other"), kind)


def describing(target, **changes):
    sound = target.start
    target.start = lambda config: dataclasses.replace(sound(config), **changes)
    return target


def statuses(make_target, prefix):
    return {each.status for _, each in judgements(make_target, prefix)}


def test_a_parser_with_no_known_call_neither_passes_nor_fails():
    assert statuses(lambda: built_with(Deaf), "CAL-1.chat.one") == {"unsupported"}


def test_the_guard_is_unproven_if_that_is_the_engines_own_parser():
    own = {"call": {"code": "Deaf"}}
    found = judgements(lambda: describing(built_with(Deaf), syntaxes=own), "CAL-1.chat.one")
    assert {(each.status, each.misfit) for _, each in found} == {("unsupported", True)}


def test_a_parser_must_read_what_its_own_grammar_writes():
    own = {"call": {"call": dataclasses.asdict(SYNTAXES["hermes"])}}
    found = statuses(lambda: describing(built_with(Deaf), syntaxes=own), "CAL-1.chat.one")
    assert found == {"failed"}


@pytest.mark.parametrize(("reader", "status"), [(Reader, "passed"), (Heedless, "failed")])
def test_a_model_with_no_script_is_still_held_to_the_format(reader, status):
    def target():
        engine = ReferenceTarget() if reader is Reader else built_with(reader)
        described, sound = ReferenceTarget().start(Config()), engine.generate_batch
        brace = next(token for token, text in described.characters.items() if text == "{")
        # Left to itself, the reference engine's model would think for ever.
        logits = {described.end_token: 9.0, brace: 5.0}

        def steered(requests):
            return sound(
                [dataclasses.replace(it, logits=logits) if it.is_body else it for it in requests]
            )

        engine.generate_batch = steered
        return describing(engine, capabilities={*described.capabilities} - {Capability.SAYS})

    ledger = run_of(target).ledger
    engine = ledger.describe(Config())
    checks = {each.id: each for each in catalogue(["calls"], engine)}
    assert all(".unscripted." in each for each in checks)
    check = checks["CAL-7.unscripted.chat.object.whole"]
    assert ledger.result(check, [], engine).judgement.status == status


def test_a_pythonic_call_is_python():
    arguments = {"s": 'a "b"\n\\', "o": {"k": [True, None, 1e-07]}}
    (call,) = ast.parse(SYNTAXES["pythonic"].written([("f", arguments)]), mode="eval").body.elts
    assert {each.arg: ast.literal_eval(each.value) for each in call.keywords} == arguments


def test_a_syntax_is_read_from_a_structural_tag():
    def grammar(function, choice):
        arguments = {"type": "json_schema", "json_schema": function["parameters"]}
        tag = {
            "type": "tag",
            "begin": f"<c>{function['name']}:",
            "content": arguments,
            "end": "</c>",
        }
        calls = {"type": "tags_with_separator", "tags": [tag], "separator": ";"}
        return {"format": {"type": "tag", "begin": "<all>", "content": calls, "end": "</all>"}}

    syntax = Syntax(**structural_tags.syntax_of(grammar))
    assert (
        syntax.written([("f", {"a": 1}), ("g", {})]) == '<all><c>f:{"a": 1}</c>;<c>g:{}</c></all>'
    )
    assert not syntax.after_words


def test_a_request_can_name_both_parsers():
    both = {"tool_call_parser": "a.b", "reasoning_parser": "c"}
    assert chat_model.only_parser("call.a.b+reasoning.c") == both
    assert chat_model.only_parser("*") == dict.fromkeys(both)
