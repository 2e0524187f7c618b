"""The released interface that shows only beside vLLM. tests/test_released.py holds the rest."""

import shutil

import pytest
import snapshot
from engines import python_of
from signatures import broken

RESULT = """
    from pytest_vllm_guards.contract import Config, Request

    def test_the_fields_of_a_result(guards_engine):
        served, refused = guards_engine.generate_batch(
            [
                Request([1, 2, 3], {"max_tokens": 2, "routed_experts_prompt_start": offset})
                for offset in (1, 4)
            ],
            Config(routing=True),
        )
        reply = served.reply
        assert (served.outcome, list(served.grammar_calls)) == ("accepted", [])
        assert (len(reply.token_ids), reply.prompt_length, len(reply.routing)) == (2, 3, 3)
        assert (refused.outcome, refused.parameter) == ("rejected", "routed_experts_prompt_start")
        assert refused.message
        assert isinstance(reply.text, str) and isinstance(refused.output, str)
"""


@pytest.fixture(params=snapshot.RELEASES, ids=lambda each: each.name)
def release(request):
    return request.param


def test_the_workers_keep_their_methods(release):
    current = snapshot.workers(python_of("vllm-0.30.0"))
    assert broken(snapshot.stored(release, "workers"), current) == []


def test_the_weightless_engine_serves_the_released_example(release, project):
    shutil.copy(release / "examples" / "test_fork_guards.py", project.folder)
    project.write("test_result.py", RESULT)
    run = project.pytest(f"--vllm-guards-python={python_of('vllm-0.30.0')}")
    assert (run.code, "6 passed, 3 skipped" in run.output) == (0, True), run.output
