"""What a report says of its run, and that every stored format still opens."""

import json
import shlex
import shutil

import jsonschema
import msgspec
import pytest
from harness import ROOT
from reports import STORED, command

from pytest_vllm_guards import __version__
from pytest_vllm_guards.baseline.model import read_baseline
from pytest_vllm_guards.report.storage import read_report, schema

OFFSETS = "--vllm-guards-only=offsets"


def test_a_report_names_its_kit_and_engine_and_its_command_repeats_it(project):
    run = project.guards(
        "faults:planted", OFFSETS, "--vllm-guards-seed=7", options={"name": "clamps"}
    )
    kit, target = run.report["kit"], run.report["target"]
    assert (kit["version"], len(kit["catalogue"])) == (__version__, 64)
    assert (target["device"], len(target["code"]["sha256"])) == ("cpu", 64)
    assert (run.report["run"]["seed"], run.report["run"]["options"]) == (7, {"name": "REDACTED"})
    words = shlex.split(run.report["run"]["command"])[1:]
    again = project.pytest(*words, "-n1", f"--vllm-guards-report={project.report}")
    for each in (run, again):
        del each.report["run"]["date"]
    assert again.report == run.report


def test_the_digest_follows_the_code_and_not_its_place(project):
    def digest():
        run = project.guards("toy", "-k", "OFF-1.length")
        return run.report["target"]["code"]["sha256"]

    shutil.copytree(ROOT / "examples/hook", project.folder, dirs_exist_ok=True)
    first = digest()
    project.folder = shutil.copytree(ROOT / "examples/hook", project.folder / "elsewhere")
    assert digest() == first
    engine = project.folder / "toy_engine.py"
    engine.write_text(engine.read_text() + "CHANGED = True\n")
    assert digest() != first


def test_no_secret_and_no_number_that_a_reader_would_round(project):
    project.write(
        "mine.py",
        """
        from faults import planted

        def target(**options):
            return planted("upstream_unchecked")
        """,
    )
    options = {"api_key": "hunter22", "args": {"hf_token": "hunter33", "size": 2**127}}
    run = project.guards("mine:target", "vllm-guards/offsets::OFF-2.2e127", options=options)
    text, integers = project.report.read_text(), []
    json.loads(text, parse_int=integers.append, parse_constant=pytest.fail)
    assert max(abs(int(each)) for each in integers) < 2**53
    assert str(2**127) in run.report["run"]["options"]["args"]
    assert str(2**127) in run.checks()["OFF-2.2e127"]["sent"]
    assert "hunter" not in text + run.output


def test_the_committed_schema_is_the_models():
    committed = json.loads((ROOT / "pytest_vllm_guards/report/schema.json").read_text())
    assert committed["$defs"].keys() == schema()["$defs"].keys()
    for name, definition in json.loads(json.dumps(schema()))["$defs"].items():
        assert committed["$defs"][name]["properties"] == definition["properties"]


def holds(whole, part):
    if isinstance(part, dict):
        return all(key in whole and holds(whole[key], each) for key, each in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(holds, whole, part))
    return whole == part


@pytest.mark.parametrize("folder", sorted(STORED.iterdir()), ids=lambda each: each.name)
def test_what_an_earlier_release_stored_opens_whole(folder, tmp_path):
    file = folder / "report.json"
    stored, (report, _) = json.loads(file.read_text()), read_report(file)
    jsonschema.validate(stored, schema())
    assert holds(msgspec.to_builtins(report), stored)
    assert command("render", file, "-o", tmp_path / "page.html").code == 0

    baseline = read_baseline(folder / "baseline.toml")
    waived = {each.id: each.waiver for each in report.checks if each.waiver}
    assert waived
    assert waived == {name: baseline.patterns[baseline.pattern_for(name)].reason for name in waived}

    key = folder / "public.pem"
    assert command("verify", folder / "attestation.json", "--report", file, "--key", key).code == 0
