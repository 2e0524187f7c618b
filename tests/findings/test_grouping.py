"""One cause is one finding, with a title, a place and a fix that a maintainer can use."""

import dataclasses
import math

import pytest
from reports import report

from pytest_vllm_guards.checks.judgement import Judgement
from pytest_vllm_guards.checks.log import Log, Misread
from pytest_vllm_guards.checks.plans import Check
from pytest_vllm_guards.checks.scenario import FUNCTIONS, Answer, Frame, Raised, Send
from pytest_vllm_guards.contract import Description, Request
from pytest_vllm_guards.contract.requirements import PROFILES
from pytest_vllm_guards.contract.stepping import Ask, Move, Schedule, Setup
from pytest_vllm_guards.findings.effects import BY_RULE
from pytest_vllm_guards.findings.failures import failure_of
from pytest_vllm_guards.findings.grouping import findings
from pytest_vllm_guards.reproductions.bug_report import bug_report
from pytest_vllm_guards.reproductions.proof import Proof
from pytest_vllm_guards.runner import records
from pytest_vllm_guards.runner.catalogue import catalogue
from pytest_vllm_guards.runner.settings import Settings
from pytest_vllm_guards.simulation.invariants import INVARIANTS
from pytest_vllm_guards.targets.vllm.stepping_flags import COPIES, FLAGS

ENGINE = Description(name="toy", version="1", capabilities=(), fields={"seed": "integer"})
LEGAL = {"max_tokens": 2, "temperature": 0}
FILE, SURROGATE = "/home/me/env/lib/python3.11/site-packages/toy/core/params.py", "a\ud800"


def raised(source, text="", function="admit"):
    return {"raised": Raised("ValueError", text, (Frame(FILE, 7, function, source),))}


def judged(call, outcome="errored", role="either", rule="", engine=ENGINE, **answer):
    if isinstance(call, dict):
        call = Request("a", LEGAL | call)
    fatal = outcome in ("crashed", "hung")
    return Judgement(
        "failed",
        answer=Answer(call, outcome, engine, **{"fatal": fatal, **answer}),
        send=Send(call, role),
        sent=[call],
        controls=[Request("a", LEGAL)],
        rule=rule,
        expected="accepted or rejected",
        got=outcome,
        confirmed=engine.restartable,
    )


def failures(*judgements, requirement="NUM-3"):
    checks = (Check(f"{requirement}.{n}", lambda engine: None) for n in range(len(judgements)))
    pairs = zip(checks, judgements, strict=True)
    return [failure_of(it, records.result_of(check, it, Settings("toy"))) for check, it in pairs]


def found(*judgements, **how):
    return [finding for finding, _ in findings(failures(*judgements, **how))]


def neighbour(params):
    return judged(params, "accepted", "bystander", "rules.same_as")


def refusal(params, words, outcome="errored"):
    return judged(params, outcome, **raised(f"raise ValueError({words!r})", words))


def refused(message):
    return [judged({name: 1}, "rejected", "valid", message=message) for name in "ab"]


def about(names, *how, **more):
    return [dataclasses.replace(judged({}, *how, **more), about={it: "words"}) for it in names]


ONE_FAULT = {
    "a rule that any request breaks": about(["", "batch"], "accepted", rule="bodies.has_results"),
    "a field, and a case that names it with another": about(["stream", "n+stream"], "rejected"),
    "one reason to refuse": refused("HTTP 400: cannot determine the type"),
    "one statement": [judged({"a": 1}, **raised("g()")), judged({"b": 1}, **raised("g()"))],
    "a traceback that a route hides": [judged({"a": 1}, **raised("g()")), judged({"a": 1})],
    "a field, alone and beside another": [judged({"a": 1}), judged({"a": 2, "b": 1})],
    "a bad temperature in a search": [
        judged({"temperature": -1}),
        judged({"temperature": math.nan, "top_p": 0.5, "cache_salt": "x"}),
    ],
    "a number of any wrong type": [judged({"seed": it}, "crashed") for it in (-1, "", [1, 2, 3])],
    "a slow death": [
        judged({"seed": -1}, "crashed"),
        neighbour({"seed": -1}),
        judged({"seed": -1, "n": 2}, fatal=True),
    ],
    "one validator": [refusal({"ids": []}, "ids is empty"), refusal({"ids": [-1]}, "bad ids")],
    "lone surrogates": [judged({"stop": [SURROGATE]}), judged({"user": SURROGATE})],
    "a parser that has no NaN": [judged({name: math.nan}) for name in "abc"],
    "any value, a surrogate too": [judged({"a": "x"}), judged({"a": SURROGATE})],
}
TWO_FAULTS = {
    "refusals with no reason": refused("HTTP 400: Bad Request"),
    "two statements": [judged({"a": 1}, **raised("g()")), judged({"a": 1}, **raised("h()"))],
    "a traceback of another value": [judged({"a": 1}, **raised("g()")), judged({"a": 2})],
    "two fields": [judged({"a": 1}), judged({"b": 1})],
    "NaN in two fields": [judged({"a": math.nan}), judged({"b": math.nan})],
    "size and content": [judged({"a": ["x"]}), judged({"a": ["x"] * 99})],
    "two harms": [judged({"a": 1}, "crashed"), judged({"a": 2}, "hung")],
    "a neighbour of another value": [judged({"seed": -1}, "crashed"), neighbour({"seed": 2**63})],
    "an ordinary request and a field": [judged({}), judged({"a": 1})],
    "two fields of a validator": [refusal({"a": 1}, "a is bad"), refusal({"b": 1}, "b is bad")],
    "two deadly checks": [refusal({"a": 1}, it, "crashed") for it in ("a is big", "a is small")],
    "a surrogate and a field": [
        judged({"a": SURROGATE}),
        judged({"b": SURROGATE}),
        judged({"b": "x"}),
    ],
}


@pytest.mark.parametrize("name", ONE_FAULT)
def test_one_fault_is_one_finding_in_any_order(name):
    (one,), (other,) = found(*ONE_FAULT[name]), found(*reversed(ONE_FAULT[name]))
    assert (one.id, len(one.checks)) == (other.id, len(ONE_FAULT[name]))


@pytest.mark.parametrize("name", TWO_FAULTS)
def test_two_faults_have_two_ids_and_two_titles(name):
    one, other = found(*TWO_FAULTS[name])
    assert one.id != other.id
    assert one.summary != other.summary


def test_an_id_is_that_of_earlier_releases():
    assert found(judged({"mirostat": -1}, "crashed"))[0].id == "mirostat-crashed-654f0b"


CHAT = Request("", {**LEGAL, "tools": [{}]}, "json", route="chat")


@pytest.mark.parametrize(
    ("judgements", "title"),
    [
        (ONE_FAULT["a slow death"], "seed=-1 kills the engine"),
        (ONE_FAULT["lone surrogates"], "a lone surrogate in stop, user gets an internal error"),
        ([neighbour({"n": 2**31})], "n=2**31 changes the replies to the requests beside it"),
        ([judged(dict.fromkeys("abcde", 1), "hung")], "a=1 with b=1 with c=1 with 2 more fields h"),
        ([judged(CHAT, **raised("g()"))], "on /v1/chat/completions raises ValueError in admit"),
    ],
)
def test_a_title(judgements, title):
    assert title in found(*judgements)[0].summary


def test_each_rule_that_has_a_title_exists():
    catalogue(PROFILES["exact"], ENGINE)
    names = {each.rpartition(".")[2] for each in FUNCTIONS} | {it.__name__ for it in INVARIANTS}
    assert BY_RULE.keys() <= names


def test_reach_ranks_within_a_severity():
    some = failures(*(judged({name: 1}, "crashed") for name in "abc"), judged({"d": 1}))
    for each, reach in zip(some, ["internal", "library", "http_with_flags", "http"], strict=True):
        each.reach = reach
    assert [each.summary[0] for each, _ in findings(some)] == [*"cbad"]


def page_of(judgement, requirement="NUM-3", reach="http"):
    (failure,) = failures(judgement, requirement=requirement)
    failure.reach = reach
    ((finding, _),) = findings([failure])
    return bug_report(finding, failure, Proof(needs="url"), report())


def test_a_schedulers_fault_is_told_by_the_engines_flags_and_gets_no_stock_advice():
    moves = (Move("send", Ask("A", "abc", salt="x")), Move("step"))
    engine = dataclasses.replace(ENGINE, stepping_flags=FLAGS)
    crash = judged(Schedule(moves, Setup(chunk=2)), "crashed", engine=engine)
    page = page_of(crash, "CAC-1", "library")
    assert "with cache_salt kills the engine under --long-prefill-token-threshold 2\n" in page
    assert "add request A: the 3 tokens 'abc', max_tokens=4 cache_salt='x'" in page
    assert not any(each in page for each in ("chunk", "a schedule", "Suggested fix"))
    assert "A client of a server may be able to cause this" in page


def of_the_cache(rule="makes_progress", *more_moves, log=None, outcome="accepted", **setup):
    moves = (Move("send", Ask("A", "abc")), *more_moves)
    schedule = Schedule(moves, Setup(core_only=True, **setup))
    engine = dataclasses.replace(ENGINE, stepping_flags=FLAGS, stepping_copies=COPIES)
    answer = {"log": log or Log(stalled_in="waiting"), "fatal": False}
    if outcome == "crashed":
        answer |= raised("g()")
    return judged(schedule, outcome, "valid", rule, engine, **answer)


def misread(after):
    return Log(misread=Misread("A reads position 3", "the recurrent layer", after))


def test_a_fault_of_the_cache_is_one_finding_whatever_else_survives_shrinking():
    plain = of_the_cache(state=True, match_unit=2)
    cluttered = of_the_cache(
        "makes_progress", Move("abort", name="A"), state=True, match_unit=2, draft_length=1, lag=2
    )
    (one,), (other,), (both,) = found(plain), found(cluttered), found(plain, cluttered)
    assert one.id == other.id == both.id
    assert other.summary == "a request never finishes, with Mamba layers and partial hits"


@pytest.mark.parametrize(
    "judgements",
    [
        [of_the_cache(state=True), of_the_cache(state=True, match_unit=2)],
        [of_the_cache(switch="events"), of_the_cache(switch="metrics")],
        [of_the_cache(), of_the_cache(log=Log(stalled_in="loading"))],
        [of_the_cache(), of_the_cache(log=Log(stalled_in="waiting", reached={"preemption": 50}))],
        [of_the_cache("equals_the_oracle", log=misread(it)) for it in ("", "a load")],
    ],
)
def test_one_feature_more_or_another_sign_is_another_fault_of_the_cache(judgements):
    one, other = found(*judgements)
    assert one.id != other.id
    assert one.summary != other.summary
    assert one.id not in one.summary


def test_the_report_of_a_schedule_has_its_steps_its_copies_and_claims_no_server():
    log = Log(story=["step 1: the engine raises"])
    crash = of_the_cache("", Move("full-reset"), log=log, outcome="crashed", state=True)
    page = page_of(crash, "TRA-5", "library")
    assert "step 1: the engine raises\nTraceback" in page
    assert "use a model with Mamba layers and full attention" in page
    assert "vllm serve MODEL --max-model-len 32 " in page
    assert "was not replayed through a server" in page
    assert "an ordinary client cannot ask for" in page
    assert COPIES["state"] in page
    assert "privately" not in page
    hang = page_of(of_the_cache(state=True), "LAY-7", "library")
    assert "the oldest that is left is waiting" in hang
    assert COPIES["state"] not in hang


def test_a_bug_report_has_no_entity_and_no_path_of_this_machine():
    page = page_of(judged({"n": 2**31}, "crashed", **raised("g()", f"``` <b> in {__file__}")))
    assert page.startswith("# `n=2**31` kills the engine\n\nA client of the server can cause")
    assert "Where: ValueError in admit, toy/core/params.py:7" in page
    assert "    g()\nValueError: ``` <b> in test_grouping.py\n````\n" in page
    assert "/home/me" not in page
    assert "&#" not in page


def test_a_log_loses_its_prefixes_and_its_access_lines():
    output = (
        '(APIServer pid=7) INFO:     127.0.0.1:5 - "POST /v1/completions HTTP/1.1" 500 Oops\n'
        "(EngineCore pid=8) ERROR 12-30 03:14:24 [scheduler.py:28] No route /v1/x"
    )
    assert failures(judged({"a": 1}, output=output))[0].check.output == (
        "[scheduler.py:28] No route /v1/x"
    )


@pytest.mark.parametrize(
    ("judgement", "requirement", "fix"),
    [
        (judged({"padding": "max_length"}, role="ordinary"), "POO-3", ""),
        (judged({"a": 1}, "accepted", rule="rules.fits"), "GRA-3", ""),
        (judged({"a": 1}, "accepted", "invalid"), "TOK-2", "Refuse a=1 with a client error"),
        (judged({"a": 1}, "rejected", "valid"), "NUM-1", "Serve a=1: it is legal."),
        (judged({"a": 1}, **raised("g()")), "NUM-3", "Check a=1 before it reaches admit"),
        (ONE_FAULT["one validator"][0], "NUM-3", "admit is right to refuse this"),
        (judged({"offset": 3}, "crashed", "valid"), "OFF-1", "Allow offset == prompt length"),
    ],
)
def test_a_fix_is_about_its_fault(judgement, requirement, fix):
    (finding,) = found(judgement, requirement=requirement)
    assert finding.fix.startswith(fix)
    assert bool(finding.fix) == bool(fix)


def test_a_server_that_cannot_be_restarted_is_named_as_the_reason_for_doubt():
    theirs = judged({"a": 1}, engine=dataclasses.replace(ENGINE, restartable=False))
    incident = records.incident("NUM-3.a", theirs, Settings("toy"))
    ((finding, failure),) = findings([failure_of(theirs, incident)])
    for page in (page_of(theirs), bug_report(finding, failure, Proof(), report())):
        assert "Confirmed: no" in page
        assert "the kit cannot restart this server" in page
        assert "race" not in page
