"""Starts Python programs by forking a process that has already imported pytest and the kit.

Imports are most of what a short run of the kit costs. The fork is a real process, with its own
arguments, environment, folder and output. A test of imports, of `python -O` or of another
interpreter needs a new one: see `cold` in harness.py.
"""

import atexit
import contextlib
import faulthandler
import fcntl
import functools
import gc
import importlib
import io
import json
import os
import runpy
import select
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import traceback
import types

_IMPORTS = """
pytest pdb xdist.plugin pytest_timeout pytest_rerunfailures hypothesis.strategies numpy.random
jinja2.sandbox PIL.Image PIL.PngImagePlugin PIL.JpegImagePlugin servers
pytest_vllm_guards.plugin pytest_vllm_guards.runner.takeover pytest_vllm_guards.fixtures.doubles
pytest_vllm_guards.isolation.host pytest_vllm_guards.targets.http.target
pytest_vllm_guards.checks.search
""".split()
_IMPORTS_IF_THERE = """
_hypothesis_pytestplugin _hypothesis_globals xdist.looponfail anyio.pytest_plugin
anyio._backends._asyncio pytest_vllm_guards.conformance.core.offsets
""".split()
_MOST_DESCRIPTORS = 8
_address = None


def address():
    """Of the warm process, which starts at the first call and ends with its caller."""
    global _address
    if _address is None:
        folder = tempfile.mkdtemp(prefix="warm-")
        _address = os.path.join(folder, "socket")
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(_address)
            listener.listen()
            process = subprocess.Popen(
                [sys.executable, __file__, str(listener.fileno())],
                cwd=folder,
                env={**os.environ, "PYTHONPATH": "", "PYTHONHASHSEED": "0"},
                stdin=subprocess.PIPE,
                pass_fds=[listener.fileno()],
            )
        atexit.register(shutil.rmtree, folder)
        atexit.register(process.communicate)
    return _address


class Fork:
    """As much of `subprocess.Popen` as the kit and harness.py use. Errors go to `stdout`."""

    def __init__(self, words, *, env, stdout, cwd=None, pass_fds=(), start_new_session=False, **_):
        self.returncode, self._output = None, None
        if stdout == subprocess.PIPE:
            reader, writer = os.pipe()
            self._output = open(reader, errors="replace")  # noqa: SIM115
        else:
            writer = os.dup(stdout.fileno())
        order = {"words": words[1:], "env": dict(env), "cwd": str(cwd or os.getcwd())}
        order |= {"numbers": list(pass_fds), "new_session": start_new_session}
        with socket.socket(socket.AF_UNIX) as line:
            line.connect(address())
            socket.send_fds(line, [b"\n"], [writer, *pass_fds])
            os.close(writer)
            line.sendall(json.dumps(order).encode() + b"\n")
            self._line = line.makefile()
        self.pid = int(self._line.readline())

    def send_signal(self, number):
        if self.returncode is None:  # Its ID is not given out again before `wait`.
            os.kill(self.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def wait(self):
        if self.returncode is None:
            with self._line:
                self.returncode = int(self._line.readline())
        return self.returncode

    def communicate(self):
        with self._output:
            output = self._output.read()
        self.wait()
        return output, None


def popen(words, *, env, **how):
    is_this_python = words[0] == sys.executable and not env.get("PYTHONOPTIMIZE")
    return (Fork if is_this_python else subprocess.Popen)(words, env=env, **how)


@functools.cache
def fork_the_kits_hosts():
    """From now on, in this process."""
    from pytest_vllm_guards.isolation import process

    process.subprocess = _with_popen(popen)


def _with_popen(function):
    return types.SimpleNamespace(**{**vars(subprocess), "Popen": function})


def _launch(command, *, env, **how):
    """The kit watches only the processes below its host, so the mock is forked from that."""
    servers = sys.modules["servers"]
    if not command.startswith(shlex.join([sys.executable, servers.__file__])):
        return subprocess.Popen(command, env=env, **how)

    def serve():
        gc.freeze()  # No object of the host may close a descriptor that the server has opened.
        gc.enable()
        os.closerange(3, 1024)  # `Popen` takes this for the start of the program.
        faulthandler.disable()
        try:
            servers.main(*shlex.split(command)[2:6])
        except BaseException:
            traceback.print_exc()
        os._exit(1)

    return subprocess.Popen(command, preexec_fn=serve, **how)


def _serve(listener):
    global _address
    _address = listener.getsockname()
    for name in _IMPORTS:
        importlib.import_module(name)
    del sys.path[0]
    for name in _IMPORTS_IF_THERE:
        with contextlib.suppress(ImportError):
            importlib.import_module(name)
    packages = {each.partition(".")[0] for each in (*_IMPORTS, *_IMPORTS_IF_THERE)}
    # Or pytest would warn that it is too late to rewrite the assertions of its plugins.
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] in packages:
            module.__doc__ = f"{module.__doc__} PYTEST_DONT_REWRITE"
    fork_the_kits_hosts()
    sys.modules["pytest_vllm_guards.targets.http.launch"].subprocess = _with_popen(_launch)
    gc.freeze()
    while sys.stdin not in select.select([sys.stdin, listener], [], [])[0]:
        with listener.accept()[0] as line:
            if os.fork() == 0:
                try:
                    listener.close()
                    _supervise(line)
                finally:
                    os._exit(0)
        _reap()
    _reap()


def _reap():
    with contextlib.suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def _supervise(line):
    """Tells the caller the program's ID and exit code, as the program is not the caller's child."""
    descriptors = socket.recv_fds(line, 1, _MOST_DESCRIPTORS)[1]
    with line.makefile() as file:
        order = json.loads(file.readline())
    if (child := os.fork()) == 0:
        line.close()
        os._exit(_run(descriptors, **order))
    for each in descriptors:
        os.close(each)
    line.sendall(b"%d\n" % child)
    ended = os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT)
    line.sendall(b"%d\n" % (ended.si_status * (1 if ended.si_code == os.CLD_EXITED else -1)))
    line.recv(1)
    os.waitpid(child, 0)


def _run(descriptors, words, env, cwd, numbers, new_session):
    """Does what the interpreter does at its start and at its end."""
    _place(descriptors, numbers)
    if new_session:
        os.setsid()
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    tempfile.tempdir = None
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for name, number, errors in (("stdout", 1, "strict"), ("stderr", 2, "backslashreplace")):
        raw = io.FileIO(number, "w", closefd=False)
        stream = io.TextIOWrapper(raw, errors=errors, write_through=True)
        setattr(sys, name, stream)
        setattr(sys, f"__{name}__", stream)
    folders = [os.path.abspath(each) for each in env.get("PYTHONPATH", "").split(":") if each]
    try:
        if words[0] == "-m":
            sys.path[:0], sys.argv = [cwd, *folders], words[1:]
            runpy.run_module(words[1], run_name="__main__", alter_sys=True)
        else:
            sys.path[:0], sys.argv = [os.path.dirname(words[0]), *folders], words
            with open(words[0]) as file:
                exec(compile(file.read(), words[0], "exec"), {"__name__": "__main__"})
    except SystemExit as end:
        if isinstance(end.code, int | None):
            return int(end.code or 0)
        print(end.code, file=sys.stderr)
        return 1
    except BaseException:
        traceback.print_exc()
        return 1
    finally:
        atexit._run_exitfuncs()
    return 0


def _place(descriptors, numbers):
    """The first becomes the output, and the others get the numbers that they had in the caller."""
    above = max([2, *descriptors, *numbers]) + 1
    output, *others = (fcntl.fcntl(each, fcntl.F_DUPFD, above) for each in descriptors)
    for each in descriptors:
        os.close(each)
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
    for source, number in [(output, 1), (output, 2), *zip(others, numbers, strict=True)]:
        os.dup2(source, number)
    for each in (output, *others):
        os.close(each)


if __name__ == "__main__":
    sys.modules["warm"] = sys.modules["__main__"]  # A target's module may import harness.py.
    _serve(socket.socket(fileno=int(sys.argv[1])))
