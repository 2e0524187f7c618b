"""Faults planted in vLLM's code for Harmony, for decisions and for the tools of responses.

The reference engine has little of that code. A failure takes a restart, so pytest finds this lane
only by its file's name.
"""

import pytest
from engines import NEWEST, fork, vllm

HARMONY, UTILS = "entrypoints/openai/responses/harmony.py", "entrypoints/openai/responses/utils.py"
PROMPTS, PARSER = "entrypoints/openai/parser/harmony_utils.py", "parser/harmony.py"
CONTEXT, DECISIONS = "entrypoints/openai/responses/context.py", "entrypoints/openai/decisions"
SERVING = "entrypoints/openai/responses/serving.py"

# By the check that must fail, an edit. Those of one group share a copy of vLLM.
FAULTS = {
    "harmony-prompts": {
        "REP-7.harmony.chat.answered": (
            PROMPTS,
            "if i < last_assistant_final_index and",
            "if 0 and",
        ),
        "REP-7.harmony.responses.effort": (
            PROMPTS,
            "REASONING_EFFORT[reasoning_effort]",
            "ReasoningEffort.HIGH",
        ),
        "REP-13.harmony.called": (
            "renderers/online_renderer.py",
            "messages.extend(previous_messages)",
            "messages.extend(previous_messages[:-1])",
        ),
    },
    "harmony-counts": {
        "REP-4.harmony.reasoning.responses.whole": (CONTEXT, "result.reasoning_token_count", "1"),
        "REP-5.harmony.responses.whole": (
            CONTEXT,
            'segment.channel in ("final", "commentary")',
            'segment.channel == "commentary"',
        ),
    },
    "harmony-output": {
        "CAL-1.harmony.chat.call.streamed": (PARSER, "fn.arguments += segment.delta", "pass"),
        "CAL-2.harmony.chat.preamble.whole": (
            PARSER,
            '(channel == "commentary" and recipient is None)',
            "False",
        ),
        "CAL-3.harmony.responses.one.whole": (HARMONY, 'channel == "analysis"', 'channel != ""'),
        "CAL-4.harmony.chat.thought.whole": (PARSER, "self._harmony_parser.process_eos()", "pass"),
    },
    "decisions": {
        "REP-15.decisions.knowline.score": (f"{DECISIONS}/adapters.py", "(i * prob", "(1 * prob"),
        "REP-15.systemone.decisions.several": (
            f"{DECISIONS}/question_types.py",
            '"noul": probs[0]',
            '"noul": probs[1]',
        ),
        "REP-15.systemone.part.decisions.slots.criterion": (
            f"{DECISIONS}/slot_prompt.py",
            "render_state(desc, strip=True)",
            '""',
        ),
    },
    "responses": {
        "CAL-1.responses.kind.custom.whole": (
            UTILS,
            "input=decode_custom_tool_input(tool_call.arguments)",
            "input=tool_call.arguments",
        ),
        "REP-13.background.streamed": (
            SERVING,
            "event_deque.append(event)",
            'event_deque.extend([] if "text.delta" in event.type else [event])',
        ),
    },
}


def statuses(project, checks, env):
    guards = {each: "calls" if each.startswith("CAL") else "replies" for each in checks}
    flags = ["--vllm-guards-profile=exact", f"--vllm-guards-only={','.join({*guards.values()})}"]
    nodes = [f"vllm-guards/{guard}::{check}" for check, guard in guards.items()]
    found = vllm(project, NEWEST, *flags, *nodes, env=env).checks()
    return {each: found[each]["status"] for each in checks}


def test_stock_passes_each_of_these_checks(project):
    checks = [each for group in FAULTS.values() for each in group]
    assert statuses(project, checks, {}) == dict.fromkeys(checks, "passed")


@pytest.mark.parametrize("group", FAULTS)
def test_each_fault_fails_its_check(project, group):
    env = fork(project.folder, NEWEST, *FAULTS[group].values())
    assert statuses(project, FAULTS[group], env) == dict.fromkeys(FAULTS[group], "failed")
