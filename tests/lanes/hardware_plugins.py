"""Hardware plugins and own workers. They are slow to set up, so only `.ci/plugins` runs them."""

import pytest
from engines import NEWEST, python_of, vllm
from harness import ROOT, TESTS
from test_guides import follow

from pytest_vllm_guards.targets.weightless.model import write_model


def example(project, target, environment, chosen, **options):
    python = f"--vllm-guards-python={python_of(environment)}"
    # Ascend's plugin writes logs and settings below the home folder.
    env = {"PYTHONPATH": str(ROOT), "HOME": str(project.folder)}
    run = project.guards(target, python, "-k", chosen, env=env, options=options)
    assert run.code == 1, run.output
    return run


def test_the_plugin_guide_works_as_written(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    output = follow("plugin", tmp_path)
    assert "broken: OFF-2, OFF-3" in output
    assert "broken: UNA-1, UNA-2" in output
    assert "routed_experts_prompt_start=2**64+1 hangs the engine" in output
    assert "recompute_scheduler.py" in output


def test_sendnn_inherits_the_offset_fault(project):
    chosen = "OFF-1 or OFF-3.minus-1 or OFF-3.twice or OFF-4.zero or UNA-1.greedy or sync.trailing"
    run = example(project, "examples.sendnn_target:Sendnn", "vllm-0.28.0-sendnn", chosen)
    assert run.verdicts["offsets"] == "fail"
    assert run.statuses("OFF-1") == {"passed"}
    assert run.statuses("UNA-1.greedy") == {"failed"}
    assert run.checks()["OFF-3.twice-length"]["status"] == "failed"
    assert {each["outcome"] for each in run.checks(status="failed").values()} == {"accepted"}
    assert run.statuses("OFF-4.zero") | run.statuses("PAD-1.xgrammar.sync.trailing") == {
        "unsupported"
    }
    for part in run.report["target"]["parts"]:
        for name in ("platform", "scheduler", "worker", "runner", "model"):
            assert part["ran"][name].startswith("sendnn_inference.")
            assert name not in part["replaced"]
        assert part["ran"]["plugins"] == "sendnn-inference 2.6.3"
        assert part["ran"]["device"] == "cpu"


@pytest.mark.parametrize(
    ("recompute", "file"), [(False, "(scheduler.py"), (True, "(recompute_scheduler.py")]
)
def test_ascend_has_the_offset_fault(project, recompute, file):
    chosen = "OFF-1.zero or OFF-1.length or UNA-1.greedy"
    target = "examples.ascend_target:Ascend"
    run = example(project, target, "vllm-0.23.0-ascend", chosen, recompute=recompute)
    assert run.statuses("OFF-1.zero") == {"passed"}
    assert file in run.checks()["OFF-1.length"]["got"]
    assert run.statuses("UNA-1.greedy") == {"unsupported"}
    for part in run.report["target"]["parts"]:
        assert part["ran"]["platform"] == "vllm_ascend.platform.NPUPlatform"
        assert part["ran"]["scheduler"].startswith("vllm_ascend.") or not recompute
        assert set(part["replaced"]) == {
            "worker",
            "worker, when stepped",
            "model",
            "device library",
        }


@pytest.mark.parametrize(
    ("target", "environment", "check", "outcome"),
    [
        ("sendnn_target:Sendnn", "vllm-0.28.0-sendnn", "LIM-1.logprobs.one", "accepted"),
        # The error is vLLM's: its outlines grammar refuses the end token.
        ("ascend_target:Ascend", "vllm-0.23.0-ascend", "GRA-1.outlines.regex.ordinary", "errored"),
    ],
)
def test_the_missing_device_causes_no_crash_or_hang(project, target, environment, check, outcome):
    flags = [f"--vllm-guards-python={python_of(environment)}", "--vllm-guards-profile=hardened"]
    flags.append("--vllm-guards-timeout=10")  # Less than a first compilation takes.
    env = {"PYTHONPATH": str(ROOT), "HOME": str(project.folder)}
    run = project.guards(f"examples.{target}", *flags, "-k", check, env=env)
    assert run.checks()[check]["outcome"] == outcome, run.output


def test_an_own_worker_shows_a_models_mask_and_sees_through_its_low_rows(project):
    project.write("lib/acme-1.0.dist-info/METADATA", "Name: acme\nVersion: 1.0\n")
    project.write(
        "lib/acme-1.0.dist-info/entry_points.txt",
        """
        [vllm.platform_plugins]
        acme = acme:platform
        [vllm.general_plugins]
        acme_model = acme:register
        """,
    )
    write_model("AcmeForCausalLM", holes=True).replace(project.folder / "model")
    arguments = {"load_format": "dummy", "enable_prefix_caching": False, "dtype": "float32"}
    arguments["max_num_batched_tokens"] = 512
    run = vllm(
        project,
        "0.30.0",
        "-k",
        "UNA-1.greedy",
        options={"worker": "own", "model": "model", "engine_args": arguments},
        env={"PYTHONPATH": f"{project.folder / 'lib'}:{TESTS / 'lanes'}", "TRITON_INTERPRET": "1"},
    )
    assert run.statuses("UNA-1.greedy.hole") == {"passed"}, run.output
    assert run.statuses("UNA-1.greedy.beyond") == {"failed"}
    (part,) = run.report["target"]["parts"]
    assert part["ran"]["worker"] == "acme.worker.Worker"
    assert part["ran"]["runner"].endswith(".GPUModelRunner")


def test_the_stand_in_platform_keeps_an_installed_plugin_out(project):
    run = vllm(project, "0.28.0-sendnn", "-k", "OFF-1.zero", options={"platform": "stand-in"})
    (part,) = run.report["target"]["parts"]
    assert run.statuses("OFF-1.zero") == {"passed"}
    assert "platform" in part["replaced"]
    assert "sendnn" not in str(part)


def test_an_own_worker_with_no_device_does_not_start(project):
    python = f"--vllm-guards-python={python_of('vllm-0.30.0')}"
    run = project.guards(
        "vllm", python, options={"worker": "own"}, env={"CUDA_VISIBLE_DEVICES": ""}
    )
    assert run.code not in (0, 1)
    assert "found no platform of its own" in run.output


def test_a_subclass_of_the_scripted_worker_is_named_and_proves_no_sampler(project):
    project.write(
        "mine.py",
        """
        from pytest_vllm_guards.targets.vllm.scripted import ScriptedWorker

        class Worker(ScriptedWorker): ...
        """,
    )
    env = {"PYTHONPATH": str(project.folder)}
    options = {"worker": "mine.Worker"}
    run = vllm(project, NEWEST, "-k", "OFF-4.zero or UNA-1.greedy", options=options, env=env)
    assert run.statuses("OFF-4.zero") == {"passed"}
    assert run.statuses("UNA-1.greedy") == {"unsupported"}
    assert run.report["target"]["parts"][0]["replaced"]["worker"].startswith("mine.Worker")


def test_the_adapted_worker_takes_a_long_prompt(project):
    run = vllm(project, NEWEST, "-k", "OFF-1.long", options={"worker": "adapted"})
    assert run.statuses("OFF-1.long") == {"passed"}
