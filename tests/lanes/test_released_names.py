"""The released interface that shows only beside vLLM. tests/test_released.py holds the rest."""

import shutil

import snapshot
from engines import NEWEST, python_of
from harness import ROOT

ENGINE = f"vllm-{NEWEST}"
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

WORKERS = """
from pytest_vllm_guards.targets.vllm.adapted import AdaptedWorker
from pytest_vllm_guards.targets.vllm.scripted import ScriptedWorker

print(AdaptedWorker.__name__, ScriptedWorker.__name__)
"""


def test_the_workers_are_where_the_docs_say():
    quiet = ("env", "VLLM_NO_USAGE_STATS=1", "DO_NOT_TRACK=1", "HF_HUB_OFFLINE=1")
    output = snapshot.output_of(*quiet, python_of(ENGINE), "-c", WORKERS, path=[ROOT])
    assert output.splitlines()[-1] == "AdaptedWorker ScriptedWorker"


def test_the_weightless_engine_serves_the_released_example(project):
    shutil.copy(snapshot.EXAMPLES / "test_fork_guards.py", project.folder)
    project.write("test_result.py", RESULT)
    run = project.pytest(f"--vllm-guards-python={python_of(ENGINE)}")
    assert (run.code, "6 passed, 3 skipped" in run.output) == (0, True), run.output
