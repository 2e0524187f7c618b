"""The guards of traffic find the faults that vLLM is known to have, and no others."""

from engines import NEWEST, llama, vllm

PROFILE = "--vllm-guards-profile=serving"
IN_THE_NEWEST_RELEASE = {
    "CAC-1.stepped.one-token-left.tiny-chunks": "crash",
    "CAC-3.stepped.preemption.mid-prefill.by-priority": "corruption",
    "CAC-4.stepped.siblings.by-priority": "hang",
}


def test_the_newest_release(project):
    sound = "CAN-1 or CAC-2.stepped or BAT-1 or BAT-2.live.logit_bias"
    run = vllm(project, NEWEST, PROFILE, "-k", " or ".join([sound, *IN_THE_NEWEST_RELEASE]))
    found = {name: it["severity"] for it in run.report["findings"] for name in it["checks"]}
    assert found == IN_THE_NEWEST_RELEASE
    assert run.statuses("CAN-1") == run.statuses("BAT-1") == {"passed"}


def test_llama_server_survives_hang_ups(project):
    run = llama(project, "llama", PROFILE, "-k", "CAN-1.live.decoding or BAT-1.live.rising")
    assert run.statuses("CAN-1.live.decoding") == run.statuses("BAT-1.live.rising") == {"passed"}
