"""The guards of the whole API: what they send, `not_offered`, and their scripts."""

import collections
import contextlib
import dataclasses
import json
import re
import subprocess
import sys

import pytest
import servers
from faults import built_with
from harness import results
from reports import check, command, report, saved
from servers import running
from vendor import Vendor

from pytest_vllm_guards.checks.judgement import Judgement
from pytest_vllm_guards.checks.plans import Attempt
from pytest_vllm_guards.checks.scenario import Answer
from pytest_vllm_guards.contract import Config, Rejected, Reply, Request, Unsupported
from pytest_vllm_guards.contract.requirements import API, PROFILES, REQUIREMENTS
from pytest_vllm_guards.contract.routes import POOLING
from pytest_vllm_guards.report.verdicts import verdict
from pytest_vllm_guards.runner.catalogue import catalogue
from pytest_vllm_guards.targets.reference import ReferenceTarget
from pytest_vllm_guards.targets.reference.api.parsing import Parser

PROFILE = "--vllm-guards-profile=serving"


def text_of(request):
    """A value that is made anew at each play stands as its template."""
    if request.form == "raw":
        return request.prompt
    return json.dumps(request.params, default=lambda renewed: json.loads(renewed.arguments[0]))


@pytest.fixture(scope="module")
def sent():
    """The text of every request, by check."""
    engine = ReferenceTarget().start(Config())
    texts = collections.defaultdict(set)
    for one in catalogue(API, engine):

        def note(scenario, _, name=one.id):
            calls = (each.call for each in scenario.sends)
            texts[name] |= set(map(text_of, calls))
            return Judgement("passed")

        with contextlib.suppress(Unsupported):
            one.plan(engine).run(Attempt(note))
    return texts


def test_the_reference_engine_passes_all_five():
    found = list(results("pytest_vllm_guards.targets.reference:ReferenceTarget", guards_of(API)))
    verdicts = {it: verdict([each for each in found if each.guard == it]).verdict for it in API}
    assert verdicts == dict.fromkeys(API, "pass")


def guards_of(guards):
    return tuple(each.id for each in REQUIREMENTS.values() if each.guard in guards)


def test_no_request_is_over_8_mib(sent):
    assert 2**20 < max(len(text) for some in sent.values() for text in some) <= 8 * 2**20


def test_no_request_holds_an_address(sent):
    address = re.compile(r'://|file:|"(image_|audio_|video_)?url": "(?!data:|")')
    assert [name for name, some in sent.items() if any(map(address.search, some))] == []


class WithoutPooling(ReferenceTarget):
    def generate_batch(self, requests):
        if requests[0].route in POOLING:
            return [Rejected("no such route")]
        return super().generate_batch(requests)


class Jittery(ReferenceTarget):
    """The replies of its first two batches take a second."""

    batches = 0

    def generate_batch(self, requests):
        self.batches += len(requests) > 1
        slow = requests[1:] and self.batches <= 2
        return [
            dataclasses.replace(each, seconds=1.0) if slow and isinstance(each, Reply) else each
            for each in super().generate_batch(requests)
        ]


class Backlogged(ReferenceTarget):
    """Once it has had a costly request, every reply takes a second."""

    behind = False

    def generate_batch(self, requests):
        self.behind |= requests[0].costly
        return [
            dataclasses.replace(it, seconds=1.0) if self.behind and isinstance(it, Reply) else it
            for it in super().generate_batch(requests)
        ]


def test_a_stall_that_lasts_does_not_excuse_itself():
    (result,) = results("test_api:Backlogged", "BOD-4.chat.text")
    assert (result.status, result.confirmed) == ("failed", True)


def test_a_slow_moment_is_no_stall():
    assert [each.status for each in results("test_api:Jittery", "BOD-4.chat.text")] == ["passed"]


class NoParser(Parser):
    def markers(self, opened):
        return ["a marker that no model says"]


def no_parsers():
    return built_with(NoParser)


def test_nothing_is_proven_of_a_parser_that_is_not_there():
    assert {each.status for each in results("test_api:no_parsers", "TOO-4")} == {"unsupported"}


def test_a_text_only_server_ends_with_exit_code_0(project):
    with servers.serving("text-only", token_seconds=0) as server:
        run = project.guards(server.url, PROFILE, "--vllm-guards-only=media,pooling")
    assert run.verdicts == {"media": "not_offered", "pooling": "not_offered"}
    assert run.code == 0, run.output
    for page in ("page.html", "page.md"):
        assert command("render", project.report, "-o", project.folder / page).code == 0
        text = (project.folder / page).read_text()
        assert "does not offer, and was not proven on: media, pooling" in text


def test_harm_on_a_route_that_is_absent_is_a_failure():
    with servers.serving("errs-at-other-routes") as server:
        found = list(results(server.url, "POO-1.embeddings.input.plain"))
    assert verdict([each for each in found if each.guard == "pooling"]).verdict == "fail"


def test_what_the_target_cannot_send_is_unproven():
    checks = [check("POO-1.a", "unsupported", lacking=True), check("POO-2.a", "unsupported")]
    assert verdict(checks).verdict == "unproven"


def test_an_older_guard_is_never_not_offered():
    checks = [check(f"TOK-{n}.a", "unsupported", lacking=True) for n in (1, 2)]
    assert verdict(checks).verdict == "unproven"


def test_the_certificate_says_what_is_not_offered(tmp_path):
    vendor, guards = Vendor(tmp_path), PROFILES["serving"]
    sound = report(guards=guards)
    absent = [check(f"POO-{n}.a", "unsupported", lacking=True) for n in (1, 2)]
    checks = [each for each in sound.checks if each.guard != "pooling"] + absent
    verdicts = {**sound.guards, "pooling": verdict(absent)}
    saved(vendor.report, profile="serving", checks=checks)
    stored = json.loads(vendor.report.read_text())
    stored["guards"] = {name: {"verdict": each.verdict} for name, each in verdicts.items()}
    vendor.report.write_text(json.dumps(stored))

    assert vendor.attest().code == 0
    (configuration,) = vendor.statement()["predicate"]["configuration"]
    assert configuration["annotations"]["verdicts"]["pooling"] == "not_offered"
    done = vendor.verify("--require=serving")
    assert (done.code, bool(re.search("pooling +not_offered", done.output))) == (0, True)


@pytest.mark.parametrize(("offered_before", "code"), [(False, 0), (True, 1)])
def test_the_gate_minds_only_a_feature_that_was_offered(project, offered_before, code):
    flags = [PROFILE, "--vllm-guards-only=pooling"]
    before = "reference" if offered_before else "test_api:WithoutPooling"
    assert project.guards(before, *flags, "--vllm-guards-write-baseline=baseline.toml").code == 0
    run = project.guards("test_api:WithoutPooling", *flags, "--vllm-guards-baseline=baseline.toml")
    assert (run.verdicts, run.code) == ({"pooling": "not_offered"}, code)


@pytest.mark.parametrize(
    ("habit", "name", "severity"),
    [
        ("dies-of-depth", "BOD-3.chat.body.deep-lists", "crash"),
        ("tokenizes-in-its-loop", "BOD-4.completions.text", "hang"),
    ],
)
def test_a_script_tells_the_broken_server_from_the_sound_one(project, habit, name, severity):
    url, launch = servers.command(habit)
    flags = [PROFILE, f"--vllm-guards-launch={launch}", "--vllm-guards-repro=repro"]
    run = project.guards(url, *flags, f"vllm-guards/bodies::{name}", options={"dialect": "openai"})
    (finding,) = run.report["findings"]
    assert (finding["severity"], finding["confirmed"]) == (severity, True)
    script = project.folder / "repro" / finding["script"]
    assert "through_a_server(" in script.read_text()
    assert script.stat().st_size < 200_000

    with running(*servers.command("text-only")) as url:
        assert subprocess.run([sys.executable, "-I", script, url]).returncode == 0


def test_a_reply_that_only_calls_a_tool_has_output():
    called = Reply(text="", finish_reason="tool_calls", calls=[("f", "{}")])
    assert Answer(Request("a"), "accepted", None, called).has_output
