"""A script's source: the requests as data, and below them the kit's code that plays and judges."""

from __future__ import annotations

import contextlib
import dataclasses
import re
import sys
from pathlib import Path
from typing import Any

from ..checks.judgement import Judgement
from ..checks.scenario import Formula, Role, Scenario, Send, filled, members
from ..checks.suspects import suspects
from ..contract import Description, Request, Unsupported
from ..execution.canaries import plain_request
from ..targets.http.client import Client
from ..targets.http.conventions import BIAS_LIMIT, Conventions
from ..targets.http.dialects import DIALECTS
from ..targets.http.scripts import Access
from .embedding import Embedding, NotPortable
from .entries import through_a_server, through_the_library
from .literals import Literals
from .player import conclude
from .with_the_kit import run_the_check

_BELOW = (
    "# The rest is copied from pytest-vllm-guards, so that this script judges as its checks do."
)


def source_of(failure: Judgement, access: Access, seconds: float, *, library: bool = False) -> str:
    """Empty if no script can do without the kit."""
    assert failure.answer is not None
    code, engine = Embedding(), failure.answer.engine
    literals = Literals(code)
    conventions = Conventions(DIALECTS[access.dialect], **{"model": "MODEL", **access.conventions})
    try:
        scenario = _for_a_client(failure, access, library)
        lines = _scenario_in_python(scenario, literals, None if library else conventions)
        entry = code.of(through_the_library if library else through_a_server)
        last = f'if __name__ == "__main__":\n    {code.of(conclude)}(main)'
        plain = dataclasses.replace(plain_request(engine), logits={})
        needed = _as_far_as_read(dataclasses.replace(engine, plain=plain), code.text())
        given = (
            [needed, seconds] if library else [needed, seconds, conventions, access.key_variable]
        )
        arguments = "".join(f"        {literals.of(each)},\n" for each in given)
    except NotPortable:
        return ""
    main = f"def main():\n    return {entry}(\n        scenario(),\n{arguments}    )"
    return _script("def scenario():\n    " + "\n    ".join(lines), main, _BELOW, code.text(), last)


def source_for_the_kit(arguments: list[str], folder: Path, pythonpath: str) -> str:
    code = Embedding()
    call = Literals(code).call(run_the_check, arguments, str(folder), pythonpath)
    return _script(code.text(), call)


def packages_of(source: str) -> list[str]:
    """Those beyond the standard library, which a rule may import as it runs."""
    imported = set(re.findall(r"(?m)^ +(?:import|from) (\w+)[\w.]*(?: import .*)?$", source))
    return sorted(imported - sys.stdlib_module_names)


def is_steered(failure: Judgement) -> bool:
    """Whether it matters what the model was told to say."""
    assert failure.scenario is not None
    if failure.rule:
        return any(getattr(each.call, "logits", None) for each in failure.scenario.sends)
    return "logits" in suspects(failure)


def for_any_server(failure: Judgement) -> Judgement:
    """Harm for a server that may lack the check's feature, and so may refuse all of it."""
    assert failure.answer is not None
    assert failure.scenario is not None
    last, plain = members(failure.scenario.steps[-1]), plain_request(failure.answer.engine)

    def changed(send: Send) -> Send:
        role: Role = "either" if send in last else "earlier"
        return dataclasses.replace(send, role=role, canary=send.canary if failure.fatal else plain)

    steps = failure.scenario.with_each(changed).steps
    scenario = Scenario([Send(plain, "control"), Send(plain, "ordinary"), *steps])
    return dataclasses.replace(failure, scenario=scenario)


def _script(*parts: str) -> str:
    whole = ["from __future__ import annotations", *parts]
    return "\n\n\n".join(each.rstrip() for each in whole) + "\n"


def _for_a_client(failure: Judgement, access: Access, library: bool) -> Scenario:
    """With only what the fault needs, and nothing that only a stand-in obeys."""
    assert failure.answer is not None
    assert failure.scenario is not None
    steered = is_steered(failure)

    def request_of(call: Any) -> Request:
        if not isinstance(call, Request) or (call.form == "embeddings" and not library):
            raise NotPortable("no client can send it")
        if not access.command:
            return call
        params = dict(call.params)
        if steered and call.logits:
            bias = {str(token): min(logit, BIAS_LIMIT) for token, logit in call.logits.items()}
            params.setdefault("logit_bias", bias)
        # The class LLM cannot give a request up, so the fault is that this one never ends.
        costly = call.costly and (access.served or not failure.fatal)
        return dataclasses.replace(call.unscripted, params=params, costly=costly)

    def changed(send: Send) -> Send:
        if send.afresh or send.config:
            raise NotPortable("no client can start an engine")
        canary = send.canary and request_of(send.canary)
        bare = Send(request_of(send.call), send.role, canary=canary, wait=send.wait)
        if not failure.rule:
            return bare
        return dataclasses.replace(bare, rules=send.rules, evidence=send.evidence)

    steps = list(failure.scenario.with_each(changed).steps)
    if not any(each.is_control for each in failure.scenario.sends):
        steps.insert(0, changed(Send(plain_request(failure.answer.engine), "control")))
    return Scenario(steps)


def _scenario_in_python(
    scenario: Scenario, literals: Literals, server: Conventions | None
) -> list[str]:
    lines = []
    names = {send: f"{send.role}_{number}" for number, send in enumerate(scenario.sends, 1)}

    def define(value: Any) -> Any:
        """A rule may name a request that is sent later than its own."""
        for each in value.arguments if isinstance(value, Formula) else ():
            define(each)
        if isinstance(value, Send) and value not in literals.variables:
            filled(value.call, define)
            for each in (*value.rules, *value.evidence):
                define(each)
            name = names.setdefault(value, f"unsent_{len(names)}")
            if server and not value.is_control:
                lines.extend(_on_the_wire(value.call, server))
            lines.append(f"{name} = {literals.of(value)}")
            literals.variables[value] = name
        return value

    for send in scenario.sends:
        define(send)
    steps = [each if each[1:] else each[0] for each in map(members, scenario.steps)]
    lines.append("# In this order. Those in parentheses are sent side by side.")
    return [*lines, f"return {literals.call(Scenario, steps)}"]


def _on_the_wire(request: Any, server: Conventions) -> list[str]:
    """As a comment, unless a part of it is worked out only as the script runs."""
    if not any(isinstance(each, Formula) for each in (request.prompt, *request.params.values())):
        with contextlib.suppress(Unsupported):
            path, body = server.api(Client("http://127.0.0.1")).written(request)
            return [f"# POST {path} {repr(body[:400])[2:-1]}{' ...' if body[400:] else ''}"]
    return []


def _as_far_as_read(engine: Description, code: str) -> Description:
    """A description is long, and most scripts read little of it."""
    read = [each.name for each in dataclasses.fields(engine) if f"engine.{each.name}" in code]
    names = ["name", "version", "plain", *read]
    return Description(**{"capabilities": (), **{each: getattr(engine, each) for each in names}})
