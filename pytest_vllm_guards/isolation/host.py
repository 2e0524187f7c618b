"""The program in the engine's interpreter: it loads a target and answers the kit's commands."""

from __future__ import annotations

import contextlib
import faulthandler
import functools
import importlib
import importlib.util
import inspect
import os
import socket
import sys
import traceback
from pathlib import Path
from typing import Any, NoReturn

from ..checks.scenario import Misfit
from ..contract import (
    Busy,
    Config,
    EngineDied,
    InternalError,
    Rejected,
    Reply,
    Request,
    Target,
    Unsupported,
)
from ..contract.stepping import schedule_of
from ..errors import GuardsError
from ..simulation.playing import Died, simulate
from ..support.abridging import abridged, shortened
from . import unread
from .channel import Channel
from .digest import identity
from .keeper import keep


class Host:
    target: Target

    def __init__(self, channel: int, lifeline: int) -> None:
        self._attach(channel, lifeline)

    def _attach(self, channel: int, lifeline: int) -> None:
        self.channel = Channel(socket.socket(fileno=channel))
        self.channel.socket.set_inheritable(False)
        keep(socket.socket(fileno=lifeline), self.channel.socket)
        faulthandler.enable()

    def serve(self) -> NoReturn:
        while True:
            try:
                message = self.channel.read()
            except (EOFError, OSError):
                os._exit(0)
            if message is None:
                continue
            try:
                value = getattr(self, message.pop("command"))(**message)
                self.channel.send({"value": value})  # After `fork`, this is another channel.
            except Unsupported as refusal:
                self.channel.send(
                    {"unsupported": str(refusal), "misfit": isinstance(refusal, Misfit)}
                )
            except GuardsError as error:
                self.channel.send({"error": str(error)})
            except Exception as error:
                traceback.print_exc()
                self.channel.send({"error": _summary(error), "traceback": True})

    def load(
        self,
        location: dict[str, Any],
        options: dict[str, Any],
        guards: list[str],
        only_to_fork: bool,
    ) -> bool:
        """Make the target, and say whether engines may be forked from this process."""
        factory = _import(**location)
        parameters = inspect.signature(factory).parameters
        try:
            inspect.signature(factory).bind(**options)
        except TypeError as error:
            known = ", ".join(each for each in parameters if each[0] != "_") or "none"
            raise GuardsError(f"bad option: the target {error}; its options: {known}") from None
        try:
            self.target = factory(**options)
        except ValueError as error:
            raise GuardsError(f"bad option: {error}") from None
        if not isinstance(self.target, Target):
            raise GuardsError(f"{location['attribute']} is not a pytest_vllm_guards Target")
        self.target.selected_guards = guards
        if self.target.fork_safe or not only_to_fork:  # Any other might take a device.
            self.target.prepare()
        return self.target.fork_safe

    def fork(self) -> None:
        """Both this process and its copy answer, each on its own channel."""
        (channel, lifeline, output), self.channel.descriptors = self.channel.descriptors, []
        _dead_child(reap=True)
        if os.fork():
            for descriptor in (channel, lifeline, output):
                os.close(descriptor)
            return
        self.channel.socket.close()
        os.dup2(output, 1)
        os.dup2(output, 2)
        os.close(output)
        self._attach(channel, lifeline)

    def start(self, config: dict[str, Any], notes: str) -> object:
        os.environ[unread.VARIABLE] = notes
        self.config = Config(**config)
        description = self.target.start(self.config)
        _dead_child(reap=True)  # Helpers that failed at start-up are no request's doing.
        return description

    def generate(self, calls: list[dict[str, Any]]) -> dict[str, Any]:
        batch = list(map(_request, calls))
        answers: list[Reply | Exception]
        began = self._front_end_seconds()
        try:
            if len(batch) == 1:
                answers = [self.target.generate(batch[0])]
            else:
                answers = list(self.target.generate_batch(batch))
        except Exception as error:
            answers = [error] * len(batch)
        seconds = self._front_end_seconds() - began
        if len(answers) != len(batch):
            raise GuardsError(
                f"generate_batch gave {len(answers)} answers to {len(batch)} requests"
            )
        if not any(isinstance(each, EngineDied) for each in answers) and (dead := _dead_child()):
            answers = [EngineDied(f"a process of the engine died, {dead}")] * len(batch)
        handed = self.target.grammar_calls()
        return {"answers": list(map(_answer, answers)), "calls": handed, "seconds": seconds}

    def simulate(self, calls: list[dict[str, Any]]) -> dict[str, Any]:
        try:
            played = schedule_of(calls[0])
            log = simulate(played, self.target.stepper(played))
        except Exception as error:
            if isinstance(error, EngineDied):
                traceback.print_exception(error.__cause__)
            steps = {"log": error.log} if isinstance(error, Died) else {}
            return {"answers": [_answer(error) | steps]}
        finally:
            self.target.grammar_calls()  # They are no request's.
        return {"answers": [{"outcome": "accepted", "log": log}]}

    def draw(self, calls: list[dict[str, Any]]) -> dict[str, Any]:
        try:
            draw = self.target.draw(calls[0]["generator"], calls[0]["per_entry"])
        except Exception as error:
            return {"answers": [_answer(error)]}
        distinct = sorted(set(map(int, draw.token_ids)))
        drawn = {"distinct": distinct, "count": len(draw.token_ids), "encoding": draw.encoding}
        return {"answers": [{"outcome": "accepted", "drawn": drawn}]}

    def hand_to_grammar(self, calls: list[dict[str, Any]]) -> dict[str, Any]:
        try:
            self.target.hand_to_grammar(calls[0]["backend"], calls[0]["token_ids"])
        except Exception as error:
            return {"answers": [_answer(error)]}
        finally:
            self.target.grammar_calls()  # They are no request's.
        return {"answers": [_answer(Reply())]}

    def access(self, config: dict[str, Any]) -> Any:
        """This and `run_script` are no part of the contract: only built-in targets have them."""
        access: Any = getattr(self.target, "_access", lambda config: None)
        return access(Config(**config))

    def run_script(self, config: dict[str, Any], form: str, words: list[str]) -> Any:
        return self.target._run_script(Config(**config), form, words)  # type: ignore[attr-defined]

    def code(self, packages: list[str]) -> dict[str, Any]:
        return identity(packages, type(self.target))

    def keeper(self) -> int:
        return os.getppid()

    def _front_end_seconds(self) -> float:
        return self.target.front_end_seconds() if self.config.vocab_size else 0.0

    def stop(self) -> None:
        self.target.stop()


def _request(sent: dict[str, Any]) -> Request:
    """JSON has made texts of the IDs that were keys."""
    rows = (sent["logits"], *sent["logit_rows"])
    logits, *later = ({int(token): logit for token, logit in row.items()} for row in rows)
    return Request(**{**sent, "logits": logits, "logit_rows": later})


def _import(module: str, attribute: str, folders: list[str], fallback: str | None) -> Any:
    """`fallback` is the file of the module's top package, for an interpreter that lacks it."""
    sys.path[:0] = folders
    top = module.partition(".")[0]
    if importlib.util.find_spec(top) is None:
        spec = importlib.util.spec_from_file_location(top, fallback) if fallback else None
        if spec is None or spec.loader is None:
            raise GuardsError(f"{sys.executable} finds no module named {top!r}")
        sys.modules[top] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[top])
    loaded = importlib.import_module(module)
    try:
        factory = functools.reduce(getattr, attribute.split("."), loaded)
    except AttributeError:
        raise GuardsError(f"module {module!r} has no attribute {attribute!r}") from None
    if not callable(factory):
        raise GuardsError(f"{module}:{attribute} must be a Target class or a function making one")
    return factory


def _answer(answer: Reply | Exception) -> dict[str, Any]:
    if isinstance(answer, Reply):
        return {"outcome": "accepted", "reply": abridged(answer)}
    if isinstance(answer, Unsupported):
        raise answer
    if isinstance(answer, Rejected):
        details = {"parameter": answer.parameter, "reached_core": answer.reached_core}
        return {
            "outcome": "rejected",
            "message": shortened(str(answer)),
            "doubtful": answer.doubtful,
            "reply": abridged(Reply(body=answer.body, status=answer.status)),
            **details,
        }
    if not isinstance(answer, Exception):
        raise GuardsError(f"the target returned a {type(answer).__name__}, not a Reply")
    if isinstance(answer, Busy):
        wait = {"busy": True, "retry_after": answer.seconds, "doubtful": answer.doubtful}
        return {"outcome": "rejected", "message": shortened(str(answer)), **wait}
    frames = traceback.extract_tb(answer.__traceback__)
    # Where a built-in target only passes on the engine's word, its own frames say nothing.
    ours = not frames or frames[-1].filename.startswith(str(Path(__file__).parents[1]))
    if not (ours and isinstance(answer, EngineDied | InternalError)):
        traceback.print_exception(answer)
    if isinstance(answer, EngineDied):
        return {"outcome": "crashed", "message": shortened(str(answer))}
    return {"outcome": "errored", "message": _summary(answer)}


def _summary(error: BaseException) -> str:
    return shortened(f"{type(error).__name__}: {error}")


def _dead_child(*, reap: bool = False) -> str:
    """How a child ended, if it ended badly and nobody has waited for it yet."""
    with contextlib.suppress(ChildProcessError, AttributeError):  # macOS lacks waitid.
        flags = os.WEXITED | os.WNOHANG | (0 if reap else os.WNOWAIT)
        while ended := os.waitid(os.P_ALL, 0, flags):
            if not reap:
                how = "with exit code" if ended.si_code == os.CLD_EXITED else "of signal"
                return f"{how} {ended.si_status}" if ended.si_status else ""
    return ""


def main() -> NoReturn:
    # The launcher's folder is on PYTHONPATH too, behind the user's own entries.
    if Path(sys.path[0]).resolve() == Path(sys.argv[0]).resolve().parent:
        del sys.path[0]
    Host(int(sys.argv[1]), int(sys.argv[2])).serve()
