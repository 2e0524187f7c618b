"""What a started engine can do, and what it is made of."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ...contract import Capability, Description
from ..tokens import token_facts
from ..weightless import messages
from ..weightless.model import tokenizer_file
from . import parts, plugins, stepping_flags, switches, tiny_models, worker_choice
from .compat import parameters, release
from .probes import generators
from .starting import Start

_ALWAYS = {
    Capability.TOKENS,
    Capability.TEXT,
    Capability.TRUNCATION,
    Capability.ASYNC_SCHEDULING,
    Capability.BATCH,
    Capability.ROUTES,  # A task brings the server, whatever the option `frontend` says.
}


def describe(start: Start, forks: bool, notices: Sequence[str] = (), **surface: Any) -> Description:
    facts, task, tokenizer = start.facts, start.config.task, start.front.own_tokenizer
    ran, replaced = parts.ran_and_replaced(facts, start.options, start.worker.kind, start.steered)
    if task:
        ran, replaced = parts.for_a_task(task, start.options, start.arguments, (ran, replaced))
    return Description(
        name=release.package(),
        version=release.module().__version__,
        capabilities=_capabilities(start, forks),
        context_length=facts.context_length,
        grammar_backends=("xgrammar", "guidance", "outlines"),
        generators=generators.NAMES,
        absent_programs=generators.absent_programs(),
        ran={"front end": start.front.name, **ran},
        replaced=replaced,
        code=[release.package(), *plugins.packages()],
        stepping_flags=stepping_flags.FLAGS,
        stepping_switches=switches.offered(),
        stepping_copies=stepping_flags.COPIES,
        admission_caveat=facts.admission_caveat,
        stand_ins=[f"{__package__}.workers", *start.worker.users_modules],
        cpu_only=start.worker.kind != "own",
        never_had=[] if parameters.has_any_offset() else [Capability.OFFSETS],
        notices=[*release.notices(), *notices, *messages.notices()],
        plain=tiny_models.PLAIN.get(task),
        embedding_width=tiny_models.WIDTH if task in tiny_models.PLAIN else None,
        tokenizer=tokenizer_file(facts.tokenizer),
        end_token=tokenizer.eos_token_id,
        sampling=worker_choice.documented_sampling(start.arguments),
        **surface,
        **token_facts(
            tokenizer.get_vocab(), tokenizer.get_added_vocab().values(), facts.vocab_size
        ),
    )


def _capabilities(start: Start, forks: bool) -> set[Capability]:
    given, found = start.options, set(_ALWAYS)
    scripted = worker_choice.can_script(given)
    made_up = given.model is None and "tokenizer" not in given.engine_args
    if given.frontend != "offline" or start.config.task:
        found |= {Capability.STREAMING, Capability.HANG_UP}
    found |= worker_choice.sampler_capabilities(given)
    if made_up and "chat_template" not in given.engine_args:
        found.add(Capability.TEMPLATE)
    if start.steered:
        found.add(Capability.LOGITS)
    if scripted:
        found |= {Capability.SAYS, Capability.DRAFTS, Capability.PACE}
        if tokenizer_file(start.facts.tokenizer):
            found.add(Capability.EMITS)
    # A worker of the user's stands in for what a platform's scheduler needs of it.
    if given.worker in ("auto", "scripted"):
        found |= {Capability.STEPPING, *stepping_flags.capabilities(bool(given.connector))}
    if made_up or getattr(start.front.own_tokenizer, "chat_template", None):
        found.add(Capability.CHAT)
    asked_for = given.engine_args.get("enable_prompt_embeds") and given.frontend != "rust"
    if asked_for or worker_choice.adds_embeddings(given):
        found.add(Capability.EMBEDDINGS)
    if parameters.knows_offsets():
        found.add(Capability.OFFSETS)
        has_experts = start.facts.has_experts or (given.model is None and not given.own_worker)
        if has_experts and (scripted or given.own_worker):
            found.add(Capability.ROUTING)
    # Two engines at once need not fit on a device.
    if scripted or (given.own_worker and forks):
        found.add(Capability.SEVERAL)
        if made_up:
            found.add(Capability.VOCAB_COST)
    return found
