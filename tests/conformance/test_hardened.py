import dataclasses
import json
import shlex
import time

import pytest
from harness import results
from servers import serving

from pytest_vllm_guards.contract import Case, Request
from pytest_vllm_guards.contract.requirements import HARDENED
from pytest_vllm_guards.targets.http.openapi import request_fields
from pytest_vllm_guards.targets.reference import ReferenceTarget

PLAIN = {"max_tokens": 2, "temperature": 1.0}
PROFILE = "--vllm-guards-profile=hardened"


class Odd(ReferenceTarget):
    """Does `how` to a request with a seed of 0 or a large n. The other options describe it."""

    def __init__(self, how="", mark=None, **described):
        self.how, self.mark, self.described = how, mark, described

    def start(self, config):
        cases = [Case("numbers", "own", "invalid", Request([1], {"max_tokens": 1}))]
        cases.append(Case("numbers", "lacking", "invalid", Request([1], {"unknown": -1})))
        return dataclasses.replace(super().start(config), cases=cases, **self.described)

    def generate(self, request):
        suspect = request.params == {**PLAIN, "seed": 0} or request.params.get("n") == 10**6
        hoard = []
        while suspect and self.how in ("hoards", "spins"):
            hoard += [b"x" * 2**20] * (self.how == "hoards" and len(hoard) < 300)
            hoard[-1:] = map(bytearray, hoard[-1:])
        if suspect and self.how == "sleeps":
            time.sleep(600)
        if self.how == "sleeps-in-the-search" and request.params.keys() > {*PLAIN, "seed"}:
            time.sleep(600)
        if suspect and self.how == "raises":
            raise RuntimeError("in a kernel")
        if self.how == "cuts" and not isinstance(request.prompt, str):
            request = dataclasses.replace(request, prompt=request.prompt[:100])
        if self.how == "admits" and len(request.prompt) > 100:
            reply = super().generate(dataclasses.replace(request, prompt=request.prompt[:100]))
            return dataclasses.replace(reply, prompt_length=len(request.prompt))
        if self.how == "reads-a-key-as-text" and "1.5" in request.params.get("logit_bias", ()):
            request = dataclasses.replace(request, params=PLAIN)
        if self.how == "fails-once" and "stop" in request.params:
            with open(self.mark, "a") as file:
                if not file.tell():
                    file.write("done")
                    raise RuntimeError("once")
        return super().generate(request)


def one(check, how="", options=None, **settings):
    (result,) = results(
        "test_hardened:Odd", check, options={"how": how, **(options or {})}, **settings
    )
    return result


def test_the_reference_engine_passes_all_of_it(project):
    run = project.guards("reference", PROFILE, f"--vllm-guards-only={','.join(HARDENED)}")
    assert (run.code, run.statuses()) == (0, {"passed"})
    assert set(run.verdicts) == set(HARDENED)
    assert all(check.get("search") or check["class"] for check in run.checks().values())


def test_runaway_memory_ends_the_engine():
    result = one("NUM-1.seed.zero", "hoards", memory=100)
    assert (result.status, result.outcome) == ("failed", "crashed")
    assert "grew by more than 100 MiB" in result.got


def test_endless_work_is_one_finding_whichever_limit_it_meets(project):
    flags = ["--vllm-guards-profile=hardened", "vllm-guards/numbers::NUM-1.seed.zero"]
    (hoarding,), (spinning,) = (
        project.guards("test_hardened:Odd", *flags, limit, options={"how": how}).report["findings"]
        for how, limit in (
            ("hoards", "--vllm-guards-memory=100"),
            ("spins", "--vllm-guards-timeout=1"),
        )
    )
    assert (hoarding["severity"], spinning["severity"]) == ("crash", "hang")
    assert hoarding["id"] == spinning["id"]


def test_an_idle_engine_with_no_device_has_hung():
    result = one("NUM-1.seed.zero", "sleeps", {"cpu_only": True}, timeout=5)
    assert (result.outcome, result.got) == (
        "hung",
        "hung: no answer, and every process of the engine is idle",
    )


def test_a_costly_request_that_is_merely_slow_is_no_hang():
    assert one("LIM-3.n.million", "spins", timeout=1).status == "unsupported"
    assert one("NUM-1.seed.zero", "spins", timeout=1).outcome == "hung"


def test_a_slow_stream_is_cancelled_and_counts_as_served():
    with serving("crawls") as server:
        checks = ("NUM-3.max_tokens.2e31", "NUM-3.max_tokens.2e63")
        flowing, silent = results(server.url, checks, timeout=2)
        assert server.habit.cancelled.wait(30)
    assert (flowing.status, silent.status) == ("passed", "unsupported")


def test_a_request_that_starves_others_after_it_was_given_up_is_the_one_to_fail():
    """As in SGLang, the first request after it is only slow."""
    waits = []

    def meddle(handler, body):
        if body and len(body.get("prompt") or ()) == 100_000:
            waits[:] = [None, 0.6]
            return handler.server.closing.wait()
        return waits and handler.server.closing.wait(waits.pop() if waits[1:] else None)

    with serving(meddle=meddle) as server:
        (result,) = results(server.url, "LIM-3.prompts", timeout=2)
    assert (result.status, result.outcome) == ("failed", "hung")


@pytest.mark.parametrize(
    ("how", "truncates", "status"),
    [("cuts", False, "failed"), ("cuts", True, "passed"), ("admits", True, "failed")],
)
def test_only_an_engine_that_is_told_to_may_cut_a_long_prompt(how, truncates, status):
    assert one("LEN-2.prompt.context+1", how, {"truncates": truncates}).status == status


@pytest.mark.parametrize(("legal", "status"), [({}, "failed"), ({"logit_bias": [1.5]}, "passed")])
def test_a_value_that_the_engines_api_gives_a_meaning_may_be_served(legal, status):
    check = "NUM-2.logit_bias.fraction"
    assert one(check, "reads-a-key-as-text", {"also_legal": legal}).status == status


@pytest.mark.parametrize(("names", "said"), [(["generate"], True), (["forward_cpu"], False)])
def test_a_fault_on_the_cpu_path_says_so(project, names, said):
    options = {"how": "raises", "cpu_path": names}
    run = project.guards("test_hardened:Odd", PROFILE, "-k", "NUM-1.seed.zero", options=options)
    (finding,) = run.report["findings"]
    assert finding["summary"].startswith("on the CPU path only: ") is said
    assert ("only on a CPU" in finding["fix"]) is said


def test_without_the_workers_admission_nothing_passes():
    result = one("LIM-3.allowed_token_ids.size-1025", options={"admission_caveat": "unseen"})
    assert (result.status, result.reason[-6:]) == ("unsupported", "unseen")


def test_a_finding_is_shrunk_and_its_command_repeats_it(project):
    options = {"name": "two_fields_clash"}
    run = project.guards("hardened_faults:planted", PROFILE, "-k", "LIM-5.search", options=options)
    words = shlex.split(run.checks()["LIM-5.search"]["repeat"])[1:]
    (replay,) = [each.partition("=")[2] for each in words if "-replay=" in each]
    assert {"stop", "bad_words"} & set(json.loads(replay))
    assert {"logit_bias", "allowed_token_ids"} & set(json.loads(replay))
    again = project.pytest(*words, "--vllm-guards-examples=1")
    assert again.code == 1
    assert "AssertionError in two_fields_clash" in again.output


def test_harm_in_a_search_that_does_not_repeat_is_an_incident(tmp_path):
    options = {"how": "fails-once", "mark": str(tmp_path / "mark")}
    _, incident = results("test_hardened:Odd", "LIM-5.search", options=options)
    assert (incident.id, incident.guard, incident.confirmed) == ("RUN-3.errored", "limits", False)


def test_a_hang_in_the_search_fails_it():
    assert one("LIM-5.search", "sleeps-in-the-search", timeout=0.5, examples=2).outcome == "hung"


def test_a_target_adds_cases():
    assert one("NUM-2.added.own").status == "failed"
    assert one("NUM-2.added.lacking").status == "unsupported"


def test_hooks_add_fields_and_cases(project):
    project.write(
        "conftest.py",
        """
        from pytest_vllm_guards.contract import Case, Request

        def pytest_vllm_guards_fields():
            return {"boost": "integer"}

        def pytest_vllm_guards_cases(engine):
            request = Request([1], {"temperature": float("nan")})
            return [Case("numbers", "mine", "invalid", request, "https://example.org/1")]
        """,
    )
    run = project.guards("reference", PROFILE, "-n1", "-k", "boost.2e63 or mine")
    assert run.statuses("NUM-3.boost.2e63") == {"unsupported"}  # It refuses every value.
    assert run.checks(status="passed")["NUM-2.added.mine"]["reports"] == ["https://example.org/1"]


def test_a_bad_extension_gets_one_message(project):
    project.write("conftest.py", "def pytest_vllm_guards_fields(): return {'x': 'colour'}")
    run = project.guards("reference", PROFILE)
    assert run.code == pytest.ExitCode.USAGE_ERROR
    assert "'x' has the kind 'colour'" in run.output


def openapi(**properties):
    body = {"content": {"application/json": {"schema": {"$ref": "#/schemas/Request"}}}}
    return {
        "paths": {"/v1/completions": {"post": {"requestBody": body}}},
        "schemas": {"Request": {"properties": properties}, "Loop": {"$ref": "#/schemas/Loop"}},
    }


def test_a_servers_own_field_is_found_and_tried():
    with serving("overflows", openapi=openapi(boost={"type": "integer"})) as server:
        small, large = results(server.url, ("NUM-3.boost.minus-1", "NUM-3.boost.2e63"))
    assert (small.status, large.status, large.outcome) == ("passed", "failed", "errored")


@pytest.mark.parametrize(("habit", "status"), [("", "passed"), ("trusts-json", "failed")])
def test_a_server_gets_null_and_a_number_for_an_object(habit, status):
    document = openapi(nested={"properties": {"rate": {"type": "number"}}})
    with serving(habit, openapi=document) as server:
        found = results(server.url, ("NUM-3.temperature.null", "NUM-3.nested.number"))
        assert [each.status for each in found] == [status, status]


def test_fields_get_their_kinds_from_their_types():
    document = openapi(
        model={"type": "string"},
        ids={"anyOf": [{"type": "array", "items": {"type": "integer"}}, {"type": "null"}]},
        n_keep={"type": ["integer", "null"]},
        nested={"properties": {"rate": {"type": "number"}}},
        loop={"$ref": "#/schemas/Loop"},
        remote={"$ref": "other.json"},
        broken=7,
    )
    assert request_fields(document, "/v1/completions") == {
        "ids": "token_ids",
        "n_keep": "length",
        "nested.rate": "float",
    }
    assert request_fields({"paths": []}, "/v1/completions") == {}
