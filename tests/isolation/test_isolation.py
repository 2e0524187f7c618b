import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from harness import results

from pytest_vllm_guards.isolation import tracebacks

CASES = ("OFF-3.minus-1", "OFF-3.length+1")
BRIEF = "from pytest_vllm_guards.isolation import link; link._STOP_SECONDS = 0.2"


def misbehave(how, timeout=30, **options):
    found = results("unruly:Unruly", CASES, options={"how": how, **options}, timeout=timeout)
    bad, following = found
    assert following.status == "passed"
    return bad


@pytest.mark.parametrize("fork", [True, False], ids=["forked", "spawned"])
@pytest.mark.parametrize(
    ("how", "outcome", "got", "output"),
    [
        ("exception", "errored", "KeyError in exception (unruly.py, line", 'raise KeyError("unr'),
        ("abort", "crashed", f"signal {signal.SIGABRT:d}", "in abort"),
        ("segfault", "crashed", f"signal {signal.SIGSEGV:d}", "in segfault"),
        ("exit", "crashed", "exited with code 0", "last words"),
        ("hard_exit", "crashed", "exited with code 7", "last words"),
        ("exit_with_the_socket_held", "crashed", "exited with code 7", "last words"),
        ("helper_dies", "crashed", "of the engine died", "last words"),
        ("go_mute", "errored", "generated nothing", "last words"),
        ("flood", "crashed", "exited with code 1", "the end"),
    ],
)
def test_misbehaviour_is_one_failed_check(how, outcome, got, output, fork, monkeypatch):
    monkeypatch.setattr("pytest_vllm_guards.execution.engine._DYING_SECONDS", 0.1)
    result = misbehave(how, fork=fork)
    assert (result.status, result.outcome) == ("failed", outcome)
    assert got in result.got
    assert output in result.output
    assert len(result.output) < 20_000


@pytest.mark.parametrize("how", ["hang", "hang_later"])
def test_a_hang_is_one_failed_check(how):
    result = misbehave(how, timeout=1)
    assert (result.status, result.outcome, result.output) == ("failed", "hung", "last words")


def test_a_reply_of_the_wrong_type_is_the_targets_error_and_not_the_engines_failure():
    result = misbehave("wrong_reply")
    assert result.status == "error"
    assert "token_ids" in result.reason


def survivors(file):
    alive = []
    for pid in map(int, file.read_text().split()):
        try:
            if psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
                alive.append(pid)
        except psutil.NoSuchProcess:
            pass
    return alive


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize("fork", [True, False], ids=["forked", "spawned"])
def test_no_process_outlives_a_run_with_a_crash(tmp_path, fork):
    pids = tmp_path / "pids"
    misbehave("abort", pids=str(pids), fork=fork)
    assert len(pids.read_text().splitlines()) == 4  # Two of them confirm the crash.
    assert survivors(pids) == []


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_run_leaves_no_process_and_an_incomplete_report(project, number):
    pids, scratch = project.folder / "pids", project.folder / "tmp"
    scratch.mkdir()
    project.report.write_text('{"complete": true}')
    project.write("brief.py", BRIEF)
    process = project.popen(
        "-pbrief",  # The engine hangs, so it would be given the whole time to stop.
        "--vllm-guards-target=unruly:Unruly",
        "--vllm-guards-option=how=hang",
        "--vllm-guards-settle=0",
        f"--vllm-guards-option=pids={pids}",
        f"--vllm-guards-report={project.report}",
        env={"TMPDIR": str(scratch)},
    )
    wait_until(Path(f"{pids}.hanging").exists)
    process.send_signal(number)
    run = project.finish(process)
    assert run.report["complete"] is False
    if number == signal.SIGKILL:
        wait_until(lambda: not survivors(pids))
        return
    assert survivors(pids) == []
    assert list(scratch.iterdir()) == []
    assert run.code == pytest.ExitCode.INTERRUPTED
    assert run.statuses() == {"passed", "not_run"}


def test_the_engines_interpreter_needs_no_kit_and_gets_the_environment(project):
    subprocess.run(
        [sys.executable, "-m", "venv", "--without-pip", project.folder / "bare"], check=True
    )
    project.write(
        "lib/bare.py",
        """
        import importlib.util, os
        from pytest_vllm_guards.contract import Description, Reply, Target

        class Bare(Target):
            def start(self, config):
                assert importlib.util.find_spec("pytest") is None
                return Description(name="bare", version=os.environ["BARE"], capabilities=())

            def generate(self, request):
                return Reply(text="hi")
        """,
    )
    env = {"PYTHONPATH": str(project.folder / "lib"), "BARE": "7"}
    run = project.guards("bare:Bare", "--vllm-guards-python=bare/bin/python", env=env)
    assert run.report["target"]["version"] == "7"
    assert " --vllm-guards-python=bare/bin/python " in run.report["run"]["command"]
    assert run.report["run"]["pythonpath"].startswith(env["PYTHONPATH"])
    assert run.statuses() == {"unsupported"}
    assert set(run.verdicts.values()) == {"unproven"}
    assert run.code == 1


def test_the_cause_is_found_behind_a_loggers_prefix():
    prefix = "(Core pid=7) ERROR 07:25:46 [core.py:13] "
    lines = [
        prefix + "Traceback (most recent call last):",
        prefix + '  File "/x/core.py", line 3, in step',
        "another process speaks",
        prefix + '  File "/x/scheduler.py", line 20, in update',
        prefix + "    assert start < length",
        prefix + "AssertionError",
        "Traceback (most recent call last):",
        '  File "/x/client.py", line 1, in get',
        "EngineDeadError: see above",
    ]
    assert tracebacks.cause("\n".join(lines)) == "AssertionError in update (scheduler.py, line 20)"


def test_the_cause_is_found_where_a_logger_marks_only_the_first_line():
    output = (
        "[12:00:01] Scheduler hit an exception: Traceback (most recent call last):\n"
        '  File "/x/mask.py", line 108, in walk\n'
        "    word = mask[index]\n"
        "IndexError: out of bounds\n"
    )
    assert tracebacks.cause(output) == "IndexError in walk (mask.py, line 108): out of bounds"


def test_another_processes_words_are_no_part_of_an_exceptions_name():
    output = (
        'Traceback (most recent call last):\n  File "a.py", line 1, in f\na.Error\x1b[0m(pid=7): b'
    )
    assert tracebacks.cause(output) == "a.Error in f (a.py, line 1)"


def test_a_c_stack_does_not_crowd_out_the_python_one():
    python = 'Fatal Python error: Aborted\n  File "a.py", line 1 in step'
    c_frame = '\n  Binary file "python", at +0x2d7ac7 [0x563daa8abac7]'
    assert tracebacks.excerpt(python + c_frame * 40) == python


def test_a_target_that_does_not_fork_is_never_prepared_beside_itself(project):
    project.write(
        "device.py",
        """
        import socket
        from pytest_vllm_guards.targets.reference import ReferenceTarget

        class Engine(ReferenceTarget):
            fork_safe = False

            def prepare(self):
                self.device = socket.socket(socket.AF_UNIX)
                self.device.bind("\\0" + __file__[-100:])
                super().prepare()

            def start(self, config):
                found = super().start(config)
                found.capabilities.remove("several")
                return found
        """,
    )
    run = project.guards("device:Engine", "--vllm-guards-only=offsets", "--vllm-guards-examples=1")
    assert (run.code, run.statuses("OFF-3")) == (0, {"passed"})
