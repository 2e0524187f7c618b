"""Copies of SGLang 1.0.1, each with a fault or a fix, get the verdict that it deserves."""

import pytest
from engines import fork, sglang

SCHEDULER = "srt/managers/scheduler.py"
TOO_HIGH = "if recv_req.routed_experts_start_len > len(req.origin_input_ids):"
TOO_LOW = "elif recv_req.routed_experts_start_len < 0:"
SLICE = "start_len = min(start_len, seqlen - 1)"


def forked(project, *edits):
    return fork(project.folder, "1.0.1", *edits, package="sglang")


@pytest.mark.parametrize(
    ("edit", "failing"),
    [
        ((SCHEDULER, TOO_HIGH, "if False:"), "OFF-2.length+1"),
        ((SCHEDULER, TOO_HIGH, TOO_HIGH.replace("):", ") + 1:")), "OFF-2.length+1"),
        ((SCHEDULER, TOO_HIGH, TOO_HIGH.replace(">", ">=")), "OFF-1.length"),
        ((SCHEDULER, TOO_LOW, "elif False:"), "OFF-2"),
        (("srt/state_capturer/base.py", SLICE, "start_len = 0"), "OFF-4"),
    ],
    ids=["no-upper-bound", "one-too-high", "one-too-low", "no-lower-bound", "never-sliced"],
)
def test_a_wrong_offset_check_fails(project, edit, failing):
    run = sglang(project, "--vllm-guards-only=offsets", env=forked(project, edit))
    assert run.verdicts == {"offsets": "fail"}
    assert "failed" in run.statuses(failing)
    assert run.checks()["OFF-1.zero"]["status"] == "passed"


MASK, OUTLINES = "srt/sampling/grammar_mask.py", "srt/constrained/outlines_backend.py"
NOT_ALLOWED = "if (parent_word & (1 << bit_idx)) == 0:"
BOUND = "if vocab_size and current_token >= vocab_size:"
ACCEPT = "        self.state = self.guide.get_next_state(self.state, token)\n"
UNDOABLE = f"""\
        self.past = [*getattr(self, "past", ()), self.state]
{ACCEPT}
    def rollback(self, k: int):
        self.state, self.past = self.past[-k], self.past[:-k]
"""
# Outlines has a flag for each token that is forbidden, where the others have a bit if it is not.
OF_EITHER_MASK = """if (
                allocate_token_bitmask[parent_pos, current_token]
                if allocate_token_bitmask.dtype == torch.bool
                else (parent_word & (1 << bit_idx)) == 0
            ):"""


def test_a_walk_that_leaves_padding_to_the_mask_fails(project):
    env = forked(project, (MASK, NOT_ALLOWED, OF_EITHER_MASK), (OUTLINES, ACCEPT, UNDOABLE))
    run = sglang(project, "-k", "sync.trailing or sync.none", env=env)
    assert run.statuses("PAD-2.outlines.sync.none") == {"passed"}
    assert set(run.checks("PAD-1", "failed")) == {
        f"PAD-1.{each}.sync.trailing" for each in ("xgrammar", "llguidance", "outlines")
    }


def test_a_mended_walk_of_the_drafts_passes(project):
    env = forked(
        project,
        (MASK, BOUND, "if not 0 <= current_token < vocab_size:"),
        (MASK, NOT_ALLOWED, OF_EITHER_MASK),
        (OUTLINES, ACCEPT, UNDOABLE),
    )
    chosen = ("--vllm-guards-profile=hardened", "-k", "PAD- or GRA-6")
    run = sglang(project, *chosen, env=env)
    assert run.verdicts["padding"] == "pass"
    assert run.statuses("GRA-6") == {"passed", "unsupported"}


def test_a_seed_holds_once_the_batch_no_longer_picks_the_way_to_sample(project):
    chosen = ("--vllm-guards-profile=serving", "-k", "BAT-2.live.seed")
    assert sglang(project, *chosen).statuses("BAT-2.live.seed") == {"failed"}
    choice = "simple_sampling_case = not sampling_info.facts.truncates"
    env = forked(project, ("srt/layers/sampler.py", choice, "simple_sampling_case = False"))
    assert sglang(project, *chosen, env=env).statuses("BAT-2.live.seed") == {"passed"}
