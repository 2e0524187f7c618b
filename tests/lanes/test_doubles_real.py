"""The example file and the doubles, under a real engine's interpreter, as a fork would run them."""

import importlib.metadata
import json
import shutil
from xml.etree import ElementTree

from engines import python_of
from harness import ROOT, Project

LANES = ROOT / "tests" / "lanes"
AFTERWARDS = """
    import os

    BEFORE = dict(os.environ)

    def test_the_process_is_left_as_it_was():
        from vllm import ModelRegistry
        from vllm.platforms import current_platform

        for name in ("VLLM_HOST_IP", "DO_NOT_TRACK", "CUDA_VISIBLE_DEVICES", "PYTHONPATH"):
            assert os.environ.get(name) == BEFORE.get(name)
        assert "guards" not in type(current_platform).__module__
        assert not [name for name in ModelRegistry.get_supported_archs() if "Guards" in name]
"""


def lend_test_tools(folder):
    """Link pytest, Hypothesis and the kit into a folder: an engine's environment lacks them."""
    folder.mkdir()
    (folder / "pytest_vllm_guards").symlink_to(ROOT / "pytest_vllm_guards")
    wanted = "pytest pluggy iniconfig hypothesis sortedcontainers exceptiongroup tomli"
    for name in [*wanted.split(), "pytest-vllm-guards"]:
        for found in importlib.metadata.distributions(name=name):
            for top in {file.parts[0] for file in found.files or ()} - {"..", "__pycache__"}:
                ours = name == "pytest-vllm-guards"
                if not (folder / top).exists() and (not ours or top.endswith(".dist-info")):
                    (folder / top).symlink_to(found.locate_file(top))
    return folder


def failures(folder, version, *args):
    """Each test's message of failure, or None if it passed. One run, as imports are slow."""
    project = Project(folder)
    shutil.copy(ROOT / "examples" / "test_fork_guards.py", folder)
    shutil.copy(LANES / "doubles_beside_vllm.py", folder / "test_real.py")
    shutil.copy(LANES / "doubles_scheduler.py", folder)
    project.write("test_then.py", AFTERWARDS)
    engine = {"scheduler_cls": "doubles_scheduler.DoubledScheduler", "async_scheduling": False}
    run = project.pytest(
        "--junitxml=results.xml",
        f"-o=vllm_guards_option=engine_args={json.dumps(engine)}",
        *args,
        python=python_of(f"vllm-{version}"),
        env={
            "PYTHONPATH": f"{lend_test_tools(folder / '.tools')}:{folder}",
            "DOUBLES_LOG": str(folder / "calls.json"),
        },
    )
    print(run.output)
    assert run.code in (0, 1)
    cases = ElementTree.parse(folder / "results.xml").iter("testcase")
    return {
        case.get("name").removeprefix("test_"): next((each.get("message") for each in case), None)
        for case in cases
    }


def test_all_pass_on_the_fixed_release(tmp_path):
    results = failures(tmp_path, "0.30.0")
    assert {name: message for name, message in results.items() if message} == {}
    assert {"faithful_processor_agrees", "in_the_scheduler[raising-3]"} < set(results)
    assert "the_process_is_left_as_it_was" in results


def test_the_faulty_release_fails_for_the_right_reasons(tmp_path):
    results = failures(tmp_path, "0.29.0", "-k", "test_fork_guards or in_the_scheduler")
    expected = {
        "offset_outside_the_prompt_is_rejected": "must be rejected, and reached the core",
        "guidance_backend_trims_a_padded_draft": "raised OverflowError",
        "engine_serves_an_offset_at_the_end_of_the_prompt": "'crashed' == 'accepted'",
        "scheduler_keeps_padding_from_the_grammar": "padding reached the grammar",
        "in_the_scheduler[recording-1]": "padding reached the grammar",
        "in_the_scheduler[warning-2]": "padding reached the grammar",
        "in_the_scheduler[spy-4]": "padding reached the grammar",
        "in_the_scheduler[raising-3]": "crashed: OverflowError",
    }
    assert {name for name, message in results.items() if message} == set(expected)
    for name, words in expected.items():
        assert words in results[name]
