"""The `vllm` target's options and its report, as far as no engine is needed."""

import dataclasses
import os
import subprocess
import sys

import pytest

from pytest_vllm_guards.errors import GuardsError
from pytest_vllm_guards.targets.vllm import VllmTarget, options, parts, plugins
from pytest_vllm_guards.targets.vllm.probes.witness import Facts
from pytest_vllm_guards.targets.weightless import preload

KIT = "pytest_vllm_guards.targets.vllm"
PLAIN = options.Options()
VENDOR = Facts(
    platform="acme.Platform",
    scheduler="acme.Scheduler",
    worker="acme.Worker",
    runner="acme.Runner",
    tokenizer="folder",
    vocab_size=384,
    hidden_size=64,
    context_length=256,
    speculation=None,
    async_scheduling=False,
    schedules_any_prompt=True,
    has_experts=False,
    random_weights=False,
    model="acme.Model",
    device="acme:0",
)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"package": "aphrodite-engine"}, "package must be"),
        ({"package": "a.b"}, "package must be"),
        ({"package": 3}, "package must be"),
        ({"platform": "cuda"}, "platform must be"),
        ({"platform": ["own"]}, "platform must be"),
        ({"preload": "a b"}, "preload must be"),
        ({"preload": {"a": 1}}, "preload must be"),
        ({"preload": ["a", 1]}, "preload must be"),
        ({"worker": "real"}, "worker must be"),
        ({"worker": "a.b:C"}, "worker must be"),
        ({"worker": None}, "worker must be"),
        ({"parsers": "hermes"}, "parsers must be"),
        ({"parsers": 3}, "parsers must be"),
        ({"frontend": "go"}, "frontend must be"),
        ({"engine_args": [1]}, "engine_args must be"),
        ({"engine_args": {"worker_cls": "a.B"}}, "only with worker=own"),
        ({"engine_args": {"model": "a"}, "model": "b"}, "give the model once"),
        ({"model": 7}, "model must be"),
        ({"model": ""}, "model must be"),
        ({"model": "/no/such/folder", "worker": "own"}, "is no folder"),
        ({"model": "org/name"}, "needs worker=own"),
        ({"model": "."}, "has no config.json"),
    ],
)
def test_a_bad_option_is_refused_at_once(given, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match=message):
        VllmTarget(**given)


def test_an_own_worker_is_never_forked():
    assert VllmTarget().fork_safe
    assert not VllmTarget(worker="own", model="org/name").fork_safe


def test_a_missing_engine_points_at_the_package_option(project):
    run = project.guards("vllm", options={"package": "no_such_engine"})
    assert run.code not in (0, 1)
    assert "has no no_such_engine" in run.output
    assert "package=NAME" in run.output


def test_a_missing_preload_is_named(project):
    run = project.guards("vllm", options={"preload": "json, no_such_module"})
    assert run.code not in (0, 1)
    assert "cannot preload no_such_module" in run.output


class TellsOfRoutes(VllmTarget):
    def prepare(self):
        raise GuardsError(f"needs the routes: {self._needs_routes()}")


@pytest.mark.parametrize(("profile", "needed"), [("core", False), ("hardened", True)])
def test_only_a_run_beyond_core_reads_the_routes(project, profile, needed):
    run = project.guards("test_vllm_options:TellsOfRoutes", f"--vllm-guards-profile={profile}")
    assert f"needs the routes: {needed}" in run.output


@pytest.fixture
def environment(monkeypatch):
    """Whatever the test does to the environment and the search path is undone."""
    before = dict(os.environ)
    monkeypatch.setattr(sys, "path", list(sys.path))
    os.environ.pop("VLLM_PLUGINS", None)
    os.environ.setdefault("PYTHONPATH", "")
    yield os.environ
    os.environ.clear()
    os.environ.update(before)


def test_a_spawned_process_preloads_and_keeps_its_sitecustomize(project, environment):
    site = project.write("site/sitecustomize.py", "print('site')")
    early = project.write("lib/guards_early.py", "print('early')")
    environment["PYTHONPATH"] = str(site.parent)
    sys.path.insert(0, str(early.parent))
    preload.install(("guards_early",), project.folder / "preload")
    printed = subprocess.check_output([sys.executable, "-c", "print('main')"], text=True)
    assert printed.split() == ["site", "early", "main"]


@pytest.fixture
def acme(project, environment):
    project.write("lib/acme-1.2.dist-info/METADATA", "Name: acme\nVersion: 1.2\n")
    project.write("lib/acme-1.2.dist-info/entry_points.txt", "[vllm.platform_plugins]\nacme = a:b")
    sys.path.append(str(project.folder / "lib"))


@pytest.mark.usefixtures("acme")
@pytest.mark.parametrize(("stand_in", "versions"), [(False, ["acme 1.2"]), (True, [])])
def test_the_stand_in_platform_keeps_a_plugins_out(tmp_path, stand_in, versions):
    assert plugins.platform_plugins() == ["acme"]
    plugins.install(tmp_path / "kit", stand_in_platform=stand_in, own_worker=False)
    assert plugins.versions() == versions


def test_the_report_claims_no_stand_in_for_an_own_worker():
    own = dataclasses.replace(PLAIN, worker="own", model="org/name")
    ran, replaced = parts.ran_and_replaced(VENDOR, own, "own", steered=False)
    assert not replaced
    for part in ("platform", "scheduler", "worker", "runner", "device"):
        assert ran[part] == getattr(VENDOR, part)
    dummy = dataclasses.replace(VENDOR, random_weights=True)
    assert set(parts.ran_and_replaced(dummy, own, "own", steered=True)[1]) == {"logits", "weights"}


def test_the_report_claims_no_device_for_a_scripted_worker():
    facts = dataclasses.replace(VENDOR, worker=f"{KIT}.workers.scripted.ScriptedWorker", runner="")
    ran, replaced = parts.ran_and_replaced(facts, PLAIN, "scripted", steered=True)
    assert set(ran) == {"platform", "scheduler"}
    assert set(replaced) == {"worker", "worker, when stepped", "model"}
