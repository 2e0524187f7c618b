"""The covering array, the variants of an option, and the numbers inside nested values."""

import json

import pytest
from harness import results
from servers import serving
from test_hardened import PROFILE, openapi

from pytest_vllm_guards.contract import EngineDied, Rejected
from pytest_vllm_guards.targets.reference import ReferenceTarget
from pytest_vllm_guards.targets.reference.parameters import FIELDS

LARGEST = "LIM-5.pairs.seed.2e63-1"


class Touchy(ReferenceTarget):
    """Dies of a request with all the values of `fatal`, and notes each death in the file `deaths`.

    It refuses, always in the same words, a request with all the values of one of `refused`.
    """

    def __init__(self, fatal=None, refused=(), deaths=None):
        self.fatal, self.refused, self.deaths = fatal, refused, deaths

    def generate(self, request):
        def holds(values):
            return values and all(request.params.get(k) == v for k, v in values.items())

        if any(map(holds, self.refused)):
            raise Rejected("no")
        if holds(self.fatal):
            if self.deaths:
                with open(self.deaths, "a") as file:
                    file.write(".")
            raise EngineDied("it fell")
        return super().generate(request)


def touchy(check, **options):
    return list(results("test_combinations:Touchy", check, options=options))


def test_an_edge_meets_every_other_field():
    (result,) = touchy(LARGEST)
    # Every request has max_tokens, and one constraint stands for all.
    others = FIELDS.keys() - {"seed", "max_tokens", "choice"}
    assert (result.status, result.reached) == ("passed", {"pairs": len(others)})


def test_the_finding_names_the_guilty_two(project):
    options = {"name": "gives_each_completion_the_next_seed"}
    run = project.guards("hardened_faults:planted", PROFILE, "-k", "pairs.seed", options=options)
    (finding,) = run.report["findings"]
    assert (finding["checks"], finding["confirmed"]) == ([LARGEST], True)
    assert finding["summary"] == "n=2 with seed=2**63-1 kills the engine"
    assert finding["sent"].endswith(f"max_tokens=2  temperature=1.0  seed={2**63 - 1}  n=2")


def test_a_refused_pack_hides_none_of_its_pairs():
    seed = {"seed": 2**63 - 1}
    refused = [{**seed, "min_tokens": 1}, {**seed, "n": 2, "stop": ["zz"]}]
    (result,) = touchy(LARGEST, fatal={**seed, "stop": ["zz"]}, refused=refused)
    assert (result.outcome, "stop=" in result.sent, " n=" in result.sent) == (
        "crashed",
        True,
        False,
    )


def test_an_edge_that_kills_alone_is_one_finding_and_is_sent_no_more_often(project):
    def run(selection):
        deaths = project.write("deaths", "")
        options = {"fatal": {"seed": 2**31 - 1}, "deaths": str(deaths)}
        found = project.guards(
            "test_combinations:Touchy", PROFILE, "-k", selection, options=options
        )
        return [each["checks"] for each in found.report["findings"]], deaths.read_text()

    (checks,), deaths = run("seed.2e31-1")
    assert sorted(checks) == ["LIM-5.pairs.seed.2e31-1", "NUM-3.seed.2e31-1"]
    assert deaths == run("NUM-3.seed.2e31-1")[1]


def test_two_ordinary_values_that_clash_fail_only_their_own_checks():
    checks = ("LIM-5.pairs.n.on", "LIM-5.pairs.top_k.on", LARGEST)
    found = touchy(checks, fatal={"n": 2, "stop": ["zz"]})
    assert [each.status for each in found] == ["failed", "passed", "passed"]


def test_harm_that_is_met_while_packing_is_never_lost():
    (result,) = touchy(LARGEST, fatal={"n": 2, "stop": ["zz"]})
    assert result.outcome == "crashed"


class Lonely(ReferenceTarget):
    def generate(self, request):
        if request.params.get("seed", 0) > 1 and len(request.params) > 3:
            raise Rejected("no")
        if request.params.get("seed", 0) > 1 and request.params["temperature"] != 1:
            raise Rejected("no")
        return super().generate(request)


def test_an_edge_that_met_nothing_does_not_pass():
    (result,) = results("test_combinations:Lonely", LARGEST)
    assert result.status == "unsupported"


def meddling(fails, refuses=lambda body: False, extra=()):
    """For a server that has the fields `extra` too, and does nothing with them."""

    def meddle(handler, body):
        if body is None:
            return False
        if refuses(body):
            handler.refuse(400, "no")
        elif fails(body):
            handler.errs()
        else:
            for name in extra:
                body.pop(name, None)
            return False
        return True

    return meddle


@pytest.mark.parametrize("needs_echo", [True, False])
def test_no_output_meets_echo_and_logprobs(needs_echo):
    def fails(body):
        return body.get("max_tokens") == 0 and body.get("echo") and body.get("logprobs")

    def refuses(body):
        unmet = body.get("min_tokens") or (needs_echo and not body.get("echo"))
        return body.get("max_tokens") == 0 and unmet

    meddle = meddling(fails, refuses, ["echo", "logprobs"])

    def serves_no_output(handler, body):
        if not (answered := meddle(handler, body)) and body and body.get("max_tokens") == 0:
            body["max_tokens"] = 1
        return answered

    with serving(meddle=serves_no_output) as server:
        (result,) = results(server.url, "LIM-5.pairs.max_tokens.zero")
    assert result.outcome == "errored"
    assert set(result.sent.split("  ")[1:]) == {
        *("max_tokens=0", "temperature=0", "echo=True", "logprobs=1")
    }


TEXT = {"type": "text"}


@pytest.mark.parametrize(
    ("how", "status"),
    [
        ({"fails": lambda body: False}, "passed"),
        ({"fails": lambda body: body.get("response_format") == TEXT}, "failed"),
        (
            {"fails": lambda _: False, "refuses": lambda b: b.get("response_format") == TEXT},
            "failed",
        ),
        ({"fails": lambda _: False, "refuses": lambda b: "response_format" in b}, "unsupported"),
    ],
)
def test_plain_text_is_asked_for_by_name(how, status):
    checks = ("LIM-1.response_format.is.text", "LIM-1.chat.response_format.is.text")
    with serving(meddle=meddling(**how, extra=["response_format"])) as server:
        assert [each.status for each in results(server.url, checks)] == [status] * 2


def test_each_variant_in_a_servers_document_is_sent():
    meddle = meddling(lambda body: body.get("mode") == "slow", extra=["mode"])
    document = openapi(mode={"type": "string", "enum": ["fast", "slow"]})
    with serving(openapi=document, meddle=meddle) as server:
        found = {each.id: each.status for each in results(server.url, "LIM-3.mode.is")}
    assert found == {"LIM-3.mode.is.fast": "passed", "LIM-3.mode.is.slow": "failed"}


def test_a_nested_number_is_tried_with_its_siblings_set():
    def fails(body):
        window = body.get("window", {})
        return window.get("size") and window.get("step") == 0

    numbers = {"size": {"type": "integer"}, "step": {"type": "integer"}}
    document = openapi(window={"properties": numbers})
    with serving(openapi=document, meddle=meddling(fails, extra=["window"])) as server:
        checks = ("NUM-3.window.step.zero", "NUM-3.window.step+siblings.zero")
        assert [each.status for each in results(server.url, checks)] == ["passed", "failed"]


def test_the_numbers_inside_a_schema_are_tried():
    def fails(body):
        schema = json.loads(body.get("structured_outputs", {}).get("json", "{}"))
        return schema.get("multipleOf") == 0

    with serving(meddle=meddling(fails, extra=["structured_outputs"])) as server:
        found = results(server.url, "GRA-3.json_schema.integer.multipleOf")
        assert [each.id[-4:] for each in found if each.status == "failed"] == ["zero"]


def test_a_field_that_is_always_refused_passes_no_pair():
    found = results("stubs:Stub", "LIM-5.pairs.seed", options={"how": "refuses", "field": "seed"})
    assert {each.status for each in found} == {"unsupported"}
