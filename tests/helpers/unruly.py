"""Targets that misbehave as processes do."""

import ctypes
import dataclasses
import os
import subprocess
import sys
import threading
import time
import traceback
from pathlib import Path

from pytest_vllm_guards.contract import Reply
from pytest_vllm_guards.targets.reference import ReferenceTarget

HOSTILE = (
    "\x1b[2J\x1b]0;title\x07<script>alert(1)</script> **bold** [x](javascript:y) | `z`\n"
    "::error::forged\n##[error]forged\r--- forged\n\ud800\u202e"
)


def sleeper(**how):
    return subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"], **how)


class Unruly(ReferenceTarget):
    """It misbehaves on an offset of -1, or `always` on a bad one. `pids` lists its processes."""

    def __init__(self, how, pids=None, fork=True, always=False, **described):
        self.how, self.pids, self.fork_safe = how, pids, fork
        self.after, self.always, self.described = None, always, described

    def start(self, config):
        if self.pids:
            # One stays in the process group, and one leaves it as a daemon does.
            self.helpers = [sleeper(), sleeper(start_new_session=True)]
            with Path(self.pids).open("a") as file:
                print(os.getpid(), os.getppid(), *(each.pid for each in self.helpers), file=file)
        return dataclasses.replace(super().start(config), **self.described)

    def generate(self, request):
        if self.after:
            return self.after()
        offset = request.params.get("routed_experts_prompt_start", 0)
        if offset == -1 or (self.always and not 0 <= offset <= 3):
            print("last words", flush=True)
            if (reply := getattr(self, self.how)()) is not None:
                return reply
        return super().generate(request)

    def exception(self):
        raise KeyError("unruly")

    def late_exception(self):
        def raises():
            try:
                self.exception()
            except KeyError:
                traceback.print_exc()
                os._exit(1)

        threading.Timer(0.3, raises).start()

    def dawdle(self):
        try:
            raise KeyError("handled")
        except KeyError:
            traceback.print_exc()
        time.sleep(0.6)

    def hostile(self):
        print(HOSTILE.encode(errors="replace").decode(), flush=True)
        raise RuntimeError(HOSTILE)

    def abort(self):
        os.abort()

    def segfault(self):
        ctypes.string_at(0)

    def exit(self):
        sys.exit(0)

    def hard_exit(self):
        os._exit(7)

    def exit_with_the_socket_held(self):
        if os.fork() == 0:
            time.sleep(600)
        os._exit(7)

    def helper_dies(self):
        helper = self.helper = sleeper()
        helper.kill()
        os.waitid(os.P_PID, helper.pid, os.WEXITED | os.WNOWAIT)

    def hang(self):
        if self.pids:
            Path(self.pids + ".hanging").touch()
        time.sleep(600)

    def hang_later(self):
        self.after = self.hang

    def go_mute(self):
        self.after = lambda: Reply(token_ids=[], text="")

    def flood(self):
        print("x" * 20_000_000, "the end", sep="\n", flush=True)
        os._exit(1)

    def wrong_reply(self):
        return Reply(token_ids="abc")


class WillNotStart(ReferenceTarget):
    def __init__(self, when):
        self.when = when

    def prepare(self):
        if self.when == "import":
            import a_missing_cuda_library  # noqa: F401
        if self.when == "hang":
            time.sleep(600)

    def start(self, config):
        if self.when == "start" or (self.when == "routing" and config.routing):
            raise RuntimeError("no device")
        if self.when == "abort":
            os.abort()
        return super().start(config)

    def generate(self, request):
        return Reply(token_ids=[]) if self.when == "canary" else super().generate(request)


class Lacking(ReferenceTarget):
    def __init__(self, capability):
        self.capability = capability

    def start(self, config):
        description = super().start(config)
        kept = {each for each in description.capabilities if each != self.capability}
        return dataclasses.replace(description, capabilities=kept)
