"""What an engine offers to the kit. Subclass `Target`; docs/targets.md walks through it.

A target is loaded in the engine's own process, so this module needs only the standard library.
"""

from __future__ import annotations

import abc
import enum
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal

from .stepping import Schedule, Stepper, Switch

__all__ = [
    "FIELD_KINDS",
    "Busy",
    "Capability",
    "Case",
    "Choice",
    "Config",
    "Description",
    "Draw",
    "EngineDied",
    "Expectation",
    "GrammarCall",
    "Harm",
    "InternalError",
    "Rejected",
    "Reply",
    "Request",
    "Scored",
    "Target",
    "Unsupported",
]

Expectation = Literal["valid", "invalid", "either"]
"""A case's class: it must be served, it must be rejected, or it may be either."""

Oracle = Literal["types", "reply", "request", "script"]
"""Where a check has the right answer from, the weakest first.

types    The API's own types, as its official client reads them.
reply    The reply itself, which must agree with itself and with its request.
request  Another request, whose reply must agree with this one's.
script   The model's output or logits, which the target sets, so the reply is known in advance.
"""

Moment = Literal["", "uploading", "sent", "unanswered", "overtaken", "decoding", "finished"]
"""In a request's life, as its client sees it.

uploading   Half of its body is sent.
sent        All of it is.
unanswered  A few milliseconds later, if no output has come.
overtaken   A later request has been answered, and this one has had no output.
decoding    Its first token has come, and not its last.
finished    Its finish reason has come.
"""

FIELD_KINDS = (
    *("token_id", "token_ids", "token_map", "count", "length", "integer", "float"),
    *("boolean", "text", "texts", "object", "constraint"),
)


class Capability(str, enum.Enum):
    """A feature that checks need. One that is not declared makes its checks `unsupported`."""

    TOKENS = "tokens"
    """Takes a prompt of token IDs."""
    TEXT = "text"
    """Takes a prompt of text."""
    CHAT = "chat"
    """Takes a text as a user's message, and applies its chat template."""
    EMBEDDINGS = "embeddings"
    """Takes one embedding for each of the prompt's token IDs, in place of the IDs."""
    TRUNCATION = "truncation"
    """Knows the parameter `truncate_prompt_tokens`."""
    OFFSETS = "offsets"
    """Knows the parameter `routed_experts_prompt_start`."""
    ROUTING = "routing"
    """Fills `Reply.routing` when started with `Config.routing`."""
    LOGITS = "logits"
    """Honours `Request.logits`."""
    DRAFTS = "drafts"
    """Honours `Request.drafts` and the parameter `regex`, and answers `grammar_calls`."""
    ASYNC_SCHEDULING = "async_scheduling"
    """Honours `Config.async_scheduling`."""
    BATCH = "batch"
    """Runs the requests of `generate_batch` side by side."""
    STREAMING = "streaming"
    """Honours `Request.stream`."""
    VOCAB_COST = "vocab_cost"
    """Honours `Config.vocab_size`, answers `front_end_seconds`, and can run twice at once."""
    STEPPING = "stepping"
    """Answers `stepper`."""
    WINDOWS = "windows"
    """The stepper honours `Setup.window` and `local_chunk`."""
    RECURRENT_STATE = "recurrent_state"
    """It honours `Setup.state`."""
    IMAGES = "images"
    """It honours `Setup.encoder_cache`, and takes images in a prompt."""
    DRAFTER_CACHE = "drafter_cache"
    """It honours `Setup.drafter_cache`."""
    PIPELINE = "pipeline"
    """It honours `Setup.stages`."""
    OFFLOADING = "offloading"
    """It honours `Setup.offload_bytes`, and answers `loading` and `reset_fully`."""
    HANDOVER = "handover"
    """It honours `Setup.handover`, and answers `loading`."""
    OWN_CONNECTOR = "own_connector"
    """It honours `Setup.own_connector`, because the user has named one."""
    HANG_UP = "hang_up"
    """Honours `Request.hang_up`."""
    ROUTES = "routes"
    """Takes requests of the forms "json" and "raw", and rejects those for a route that it lacks."""
    SAYS = "says"
    """Honours `Request.says`."""
    EMITS = "emits"
    """Honours `Request.emits`, and names `Description.tokenizer` and `end_token`."""
    PACE = "pace"
    """Honours `Request.pace`."""
    SAMPLING = "sampling"
    """With `Config.sampler`, the engine's own sampler gets `Request.logits` and `logit_rows`
    as they are, each request its own."""
    LOGPROBS_MODES = "logprobs_modes"
    """Honours `Config.logprobs_mode`."""
    TOKEN_ROUTE = "token_route"
    """With the task "chat" it takes `Request.route="generate"`, whatever `routes` it describes."""
    PARSERS = "parsers"
    """Honours `Request.parser` when started with `Config(task="chat", parser="*")`."""
    TEMPLATE = "template"
    """With the task "chat", the chat template is the kit's own: it writes each part of a
    conversation once and in order, and a lower-case letter is one token."""
    SEVERAL = "several"
    """Several starts can run at once, so the kit need not wait for one to end."""


STEPPED = {
    "window": Capability.WINDOWS,
    "local_chunk": Capability.WINDOWS,
    "state": Capability.RECURRENT_STATE,
    "encoder_cache": Capability.IMAGES,
    "drafter_cache": Capability.DRAFTER_CACHE,
    "stages": Capability.PIPELINE,
    "offload_bytes": Capability.OFFLOADING,
    "handover": Capability.HANDOVER,
    "own_connector": Capability.OWN_CONNECTOR,
}
"""By field of `stepping.Setup`, what a stepper must offer for it."""


@dataclass(frozen=True, kw_only=True)
class Config:
    """Settings that take a restart. The kit changes one only if its capability is declared."""

    routing: bool = False
    """Return routed-expert rows."""
    embeddings: bool = False
    """Take prompts of embeddings, if that has a switch."""
    draft_length: int = 0
    """Speculate this many tokens a step; 0 is off."""
    grammar_backend: str | None = None
    """One of `Description.grammar_backends`; None leaves the choice to the engine."""
    async_scheduling: bool | None = None
    """None leaves the choice to the engine."""
    sampler: bool = False
    """The checks judge the sampler, so the engine's own must run, with no stand-in for it."""
    logprobs_mode: Literal["", "processed_logprobs", "raw_logits", "processed_logits"] = ""
    """What to give as log-probabilities. "processed" is after all of a request's parameters."""
    crowded: bool = False
    """With `sampler`, a target that sizes its engine should give it steps of 64 tokens and a cache
    of 256, so that prompts are cut into chunks and requests are preempted."""
    holes: bool = False
    """A target that makes up its tokenizer should leave holes in it."""
    vocab_size: int | None = None
    """Use a tokenizer of about this many entries, with a model to match."""
    optimize: bool = False
    """The kit has started this process under `python -O`. There is nothing to do."""
    narrow: bool = False
    """A target that makes up its model should give it fewer rows than its tokenizer has tokens."""
    task: Literal["", "chat", "media", "pooling"] = ""
    """The checks send whole bodies. A target that picks its model should pick one for this."""
    parser: str = ""
    """One of `Description.parsers`, in place of those that the engine is started with. With "*",
    each request names its own."""
    tokenizer: Literal["", "byte_fallback", "byte_level"] = ""
    """A target that makes up its tokenizer should make one of this kind, as awkward as real ones
    are, and start no parser."""
    extras: bool = False
    """Switch on the parts of the API that are off by default: stored responses, and the count of
    cached tokens in `usage`."""
    family: str = ""
    """One of `Description.families`. With the task "chat", the model is to be of that family."""


@dataclass(frozen=True, kw_only=True)
class Description:
    """What a started engine is, and what it can do."""

    name: str
    version: str
    capabilities: Collection[Capability]
    vocab_size: int | None = None
    """The width of a row of logits."""
    context_length: int | None = None
    unassigned: Sequence[int] = ()
    """Every ID below `vocab_size` that no token owns, by the tokenizer's own tables."""
    added: Sequence[int] = ()
    """The IDs of added and special tokens."""
    characters: Mapping[int, str] = field(default_factory=dict)
    """Ordinary tokens that are one ASCII character. Checks use "a" to "z", and ID 0."""
    grammar_backends: Sequence[str] = ()
    generators: Sequence[str] = ()
    """The names of the engine's random-prompt generators, for `Target.draw`."""
    absent_programs: Mapping[str, str] = field(default_factory=dict)
    """By generator, the separate program that it is part of, if this build comes without that."""
    ran: Mapping[str, str] = field(default_factory=dict)
    """For the report: the engine's own parts that run, such as {"scheduler": "pkg.Scheduler"}."""
    replaced: Mapping[str, str] = field(default_factory=dict)
    """For the report: the parts that the target stands in for, and with what."""
    code: Sequence[str] = ()
    """For the report's digest: the engine's packages, by the names that import them."""
    also_legal: Mapping[str, Sequence[int | float]] = field(default_factory=dict)
    """For a parameter, values or keys for which the engine's API has a rule of its own. Each may
    be served or refused."""
    steering_caveat: str = ""
    """Why `Request.logits` may not reach every unassigned ID. If set, UNA-1 can only fail."""
    configurable: bool = True
    """False if the engine runs as its owner started it, so that no `Config` needs a restart."""
    restartable: bool = True
    """False if the target cannot bring a dead engine back. The remaining checks then do not run."""
    fields: Mapping[str, str] = field(default_factory=dict)
    """The parameters that the engine knows, each with one of `FIELD_KINDS`."""
    cases: Sequence[Case] = ()
    """More cases for the hardened guards."""
    routes: Sequence[str] = ()
    """Other entries with validation of their own: "chat", or a value for `Request.route`."""
    input_only: Mapping[int, str] = field(default_factory=dict)
    """The tokens that the tokenizer has and the logits lack."""
    admission_caveat: str = ""
    """Why the engine's worker does not see requests. If set, the hardened guards can only fail."""
    cpu_only: bool = False
    """No device, peer or real model does any work, so an idle engine will never answer."""
    stand_ins: Sequence[str] = ()
    """The modules of your stand-ins. An exception raised there is an `error`, and no failure."""
    steers_by_bias: bool = False
    """`Request.logits` are added to a model's own, so a small gap between two need not hold."""
    detached: bool = False
    """The engine's processes are not below the target's, so the kit cannot watch them."""
    harm: Sequence[Harm] = ()
    """What went wrong while `start` was finding out what the engine can do. It fails the run."""
    adapters: Sequence[str] = ()
    """The loaded adapters, as values for `Request.adapter`."""
    unstepped: Sequence[str] = ()
    """The fields of `stepping.Setup` and `stepping.Ask` that `Target.stepper` cannot honour."""
    stepping_flags: Mapping[str, str] = field(default_factory=dict)
    """For findings: by field of `stepping.Setup`, the server's flag for it, as "--chunk {chunk}".
    "context" is the context length, and "{blocks}" the cache's blocks and one to spare."""
    route_fields: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """By the name of a route in `routes.ROUTES`, more of its fields, each with its kind."""
    route_variants: Mapping[str, Mapping[str, Sequence[str]]] = field(default_factory=dict)
    """By route, each value of its enumerated fields."""
    parsers: Sequence[str] = ()
    """More parsers of the model's output to try, each as "call.NAME" or "reasoning.NAME"."""
    embedding_width: int | None = None
    plain: Request | None = None
    """What an engine that generates nothing can always serve, such as a text to embed."""
    truncates: bool = False
    """It was started to cut a prompt that is too long, and not to refuse it."""
    cpu_path: Sequence[str] = ()
    """Functions and modules, by their bare names, that the engine runs only on a CPU. A finding
    whose traceback goes through one says that a device may not have the fault."""
    unclaimed: Collection[str] = ()
    """Parameters that the engine may have, and has not said so. They are tried for harm. To pass
    one over is a fault only if the engine refuses nonsense in it, and so shows that it reads it.
    "image" and "sound" stand for those media, which are then tried only for harm."""
    never_had: Collection[Capability] = ()
    """Features that the engine itself is seen to be without, whatever a target could do. A guard
    whose every check needs one is `not_offered`."""
    notices: Sequence[str] = ()
    """Sentences that a reader of the report must see, such as that the release is untested."""
    tokenizer: str = ""
    """The path of the engine's `tokenizer.json`, from which checks work out the right text."""
    end_token: int | None = None
    """The ID with which the model ends its output."""
    sampling: Mapping[str, Any] = field(default_factory=dict)
    """Where sound samplers differ, what the engine says of its own. Any other way then fails.

    repeats_prompt     Whether `repetition_penalty` also falls on the prompt's tokens.
    counts_prompt      Whether the presence and frequency penalties do.
    bias_first         Whether `logit_bias` comes before the penalties.
    repetition_first   Whether `repetition_penalty` comes before the other two.
    temperature_first  Whether the temperature comes before `top_k`, `top_p` and `min_p`.
    filter_order       Those three, each of which sees what the last left. Empty if each sees all.
    logprobs           After what they are taken: "raw", "penalized", "tempered" or "processed".
    normalized         False if logits are given in their place.
    """
    syntaxes: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """What the running parsers say of their own syntax, by "call", "reasoning" or a name in
    `parsers`: the fields of `syntaxes.Learnt`."""
    families: Sequence[str] = ()
    """The kinds of scripted model, served by code of their own, that the target can start as:
    "harmony" for gpt-oss's format, and "decisions" or "decisions.NAME" for `/v1/decisions`."""
    stepping_switches: Mapping[str, Switch] = field(default_factory=dict)
    """By label, more settings under which `layouts` and `transfers` play schedules."""
    stepping_copies: Mapping[str, str] = field(default_factory=dict)
    """For findings: by field of `stepping.Setup`, what of the engine the target then imitates."""

    @property
    def absent(self) -> set[Capability]:
        """`never_had`, and each feature of a stepped engine that a stepping target leaves out."""
        steps = Capability.STEPPING in self.capabilities
        left_out = set(STEPPED.values()) - set(self.capabilities) if steps else set()
        return left_out | set(self.never_had)


@dataclass(frozen=True, kw_only=True)
class Harm:
    """An internal error, a death or a hang that one of a target's own legal probes met."""

    name: str
    """The probe's, the same in every run: a baseline waives it by this name."""
    outcome: Literal["errored", "crashed", "hung"]
    sent: str
    got: str
    repeated: bool
    """Whether the probe met it again at a second try."""


@dataclass(frozen=True)
class Request:
    """One generation. Pass its values on untouched: the bad ones are the point."""

    prompt: Sequence[int] | str
    params: Mapping[str, Any] = field(default_factory=dict)
    """Sampling parameters by name; docs/targets.md lists them."""
    form: Literal["plain", "chat", "embeddings", "json", "raw"] = "plain"
    """The last two are a whole body for the route of that name in `routes.ROUTES`: "json" has it
    in `params`, and "raw" its text in `prompt`, with a byte that is no UTF-8 as a surrogate."""
    logits: Mapping[int, float] = field(default_factory=dict)
    """If given, the model's logits at every step, before the engine sees them. The rest are 0."""
    drafts: Sequence[Sequence[int]] = ()
    """What the drafter proposes after n output tokens: row n, counted round and round."""
    stream: bool = False
    route: str = ""
    """One of `Description.routes`, in place of the usual one."""
    costly: bool = False
    """It may be legal and merely slow. The target may cancel it, and say so in its reply."""
    adapter: str = ""
    hang_up: Moment = ""
    """When the client closes its connection. In a batch, the next request is sent after that."""
    says: str = ""
    """If given, the model's whole output. It then ends."""
    emits: Sequence[int] = ()
    """As `says`, in token IDs."""
    pace: Sequence[int] = ()
    """How many tokens of `says` or `emits` each step yields, counted round and round. Else one."""
    logit_rows: Sequence[Mapping[int, float]] = ()
    """As `logits`, but after n output tokens row n. The last row is repeated. Inside the prompt
    the rows are counted backwards from its end, round and round."""
    parser: str = ""
    """One of `Description.parsers`. The server treats it as if started with that parser."""

    @property
    def is_body(self) -> bool:
        return self.form in ("json", "raw")

    @property
    def is_scripted(self) -> bool:
        """Whether it takes a stand-in that says or drafts what it is told to."""
        return bool(self.drafts or self.says or self.emits or self.logit_rows)

    @property
    def unscripted(self) -> Request:
        """Without what only a stand-in obeys."""
        return replace(
            self, logits={}, logit_rows=(), drafts=(), says="", emits=(), pace=(), parser=""
        )


@dataclass(frozen=True)
class Case:
    """A request of your own for one of the hardened guards."""

    guard: str
    name: str
    expectation: Expectation
    request: Request
    report: str = ""
    """The address of a public report of the fault."""
    ordinary: Request | None = None
    """A legal request like it. By default the kit gives each of its fields an ordinary value."""


@dataclass(frozen=True)
class Scored:
    """A token with its log-probabilities. A token is its ID, or else as the server spells it."""

    token: int | str | None
    logprob: float | None
    top: Sequence[tuple[int | str | None, float | None]] = ()
    ranks: Sequence[int | None] = ()
    """Of each entry of `top`, if the engine tells them. The likeliest token has 1."""


@dataclass(frozen=True, kw_only=True)
class Choice:
    """One completion. Its fields mean what those of `Reply` do."""

    index: int
    text: str
    token_ids: Sequence[int] | None = None
    finish_reason: str | None = None
    reasoning: str | None = None
    calls: Sequence[tuple[str, str]] = ()
    logprobs: Sequence[int] = ()


@dataclass(frozen=True, kw_only=True)
class Reply:
    """What the client got for a request that was served. None means that it cannot be seen."""

    token_ids: Sequence[int] | None = None
    text: str | None = None
    prompt_length: int | None = None
    """In tokens, as the engine ran it."""
    routing: Sequence[Any] | None = None
    """A JSON value for each row returned: the prompt's slice, then each output but the last."""
    output_length: int | None = None
    """In tokens. Needed only where `token_ids` cannot be seen."""
    cancelled: bool = False
    """A costly request was given up. `text` then holds whatever had arrived."""
    finish_reason: str | None = None
    """As the engine gives it. Only "stop" explains a reply with no output."""
    completions: int | None = None
    """How many came back. The other fields are of the first."""
    logprobs: Sequence[int] | None = None
    """For each output token, how many log-probabilities came with it. Empty if none came."""
    prompt_logprobs: Sequence[int] | None = None
    """The same, for the prompt's tokens."""
    drafts_accepted: int | None = None
    """How many of the output's tokens were drafted ones."""
    span: tuple[float, float] | None = None
    """When its first and its last token were made, by a clock or a step count that its batch
    shares. This is how the kit sees that requests ran side by side."""
    hung_up: bool = False
    """The moment of `Request.hang_up` came, and the client left then."""
    cached_tokens: int | None = None
    """How many of the prompt's tokens the engine says that it took from its cache."""
    seconds: float | None = None
    """How long the client waited for it."""
    calls: Sequence[tuple[str, str]] = ()
    """The tools that a chat reply calls: each one's name, and its arguments as text."""
    reasoning: str | None = None
    """The part of `text` that was marked as reasoning."""
    choices: Sequence[Choice] | None = None
    """Every completion, in the order of their indices."""
    vectors: Sequence[Sequence[float]] | None = None
    """Of a request to embed, in the order of its inputs."""
    scores: Sequence[float] | None = None
    """Of a request to score or to rerank, in the order of its documents."""
    tokens: Sequence[Any] | None = None
    """Of a request to tokenize."""
    usage: Mapping[str, Any] | None = None
    """As the server wrote it."""
    body: str | None = None
    """All that the server sent after its headers."""
    media_type: str | None = None
    """The `Content-Type` of `body`, without its parameters."""
    status: int | None = None
    """Of a refusal: its HTTP status. The kit fills this and `body` in from `Rejected`."""
    events: Sequence[str] | None = None
    """The data of each event of a stream."""
    pending: tuple[float, float] | None = None
    """When the client sent it and when it had the reply, by a clock that its batch shares."""
    scored: Sequence[Sequence[Scored]] | None = None
    """For each completion, its tokens as they came with log-probabilities: echoed ones too."""
    prompt_scored: Sequence[Scored] | None = None
    """The same for the prompt, where `prompt_logprobs` asked for it."""
    abridged: Sequence[str] = ()
    """The fields that were too large to keep whole. The kit fills this in."""


@dataclass(frozen=True)
class GrammarCall:
    """The token IDs that one method of a grammar was handed."""

    method: str
    token_ids: Sequence[int]


@dataclass(frozen=True)
class Draw:
    """The IDs that a random-prompt generator drew, before anything dropped or decoded them."""

    token_ids: Collection[int]
    encoding: str | None = None
    """The tiktoken encoding that they are of, if not the engine's own tokenizer."""


class Rejected(Exception):
    """Raise this for the engine's own client error: a validation exception, or HTTP 4xx.

    It is `doubtful` if the engine reports its internal errors in the same way. No check then passes
    for this refusal. `status` and `body` are as a server sent them.
    """

    def __init__(
        self,
        message: str,
        *,
        parameter: str | None = None,
        reached_core: bool = False,
        doubtful: bool = False,
        status: int | None = None,
        body: str | None = None,
    ) -> None:
        super().__init__(message)
        self.status, self.body = status, body
        self.parameter = parameter
        self.reached_core = reached_core
        self.doubtful = doubtful


class Busy(Exception):
    """Raise this when the engine asks to be tried later, as with HTTP 429. The kit then waits.

    It is `doubtful` if a broken engine answers in the same way, as with a bare HTTP 503. That is an
    internal error if no wait ends it.
    """

    def __init__(
        self, message: str, *, seconds: float | None = None, doubtful: bool = False
    ) -> None:
        super().__init__(message)
        self.seconds = seconds
        self.doubtful = doubtful


class InternalError(Exception):
    """Raise this when the engine itself reports a failure, as with HTTP 5xx."""


class EngineDied(Exception):
    """Raise this when a part of the engine is gone for good, although this process lives."""


class Unsupported(Exception):
    """Raise this for a `Config` or a `Request` that the target cannot put to the engine."""


class Target(abc.ABC):
    """An engine, as the kit drives it. Options arrive as keyword arguments of `__init__`.

    The kit starts each instance at most once, and ends its process and all that it started.
    """

    fork_safe: ClassVar[bool] = False
    """If true, `prepare` runs once and every start forks from it. Unsafe once CUDA has started."""
    selected_guards: Collection[str] | None = None
    """Those of this run, set before `prepare`. A target may skip work that none of them needs."""

    def prepare(self) -> None:  # noqa: B027
        """Do the slow work that no `Config` changes, such as imports."""

    @abc.abstractmethod
    def start(self, config: Config) -> Description:
        """Start the engine, and return when it can serve."""

    @abc.abstractmethod
    def generate(self, request: Request) -> Reply:
        """Serve one request. Any exception but this module's counts as an internal error."""

    def generate_batch(self, requests: Sequence[Request]) -> Sequence[Reply | Exception]:
        """Serve requests side by side, submitted in order. Needed for `Capability.BATCH`."""
        raise Unsupported("the target has no generate_batch")

    def stepper(self, schedule: Schedule) -> Stepper:
        """A fresh engine, set up for this schedule. Needed for `Capability.STEPPING`."""
        raise Unsupported("the target has no stepper")

    def grammar_calls(self) -> Sequence[GrammarCall]:
        """What grammars were handed since this was last called. Needed for `Capability.DRAFTS`."""
        return ()

    def draw(self, generator: str, per_entry: int) -> Draw:
        """Run one of `Description.generators` for at least `per_entry` IDs a vocabulary entry."""
        raise Unsupported("the target has no draw")

    def hand_to_grammar(self, backend: str, token_ids: Sequence[int]) -> None:
        """Have this backend's grammar for `[a-z]+` validate these IDs, with nothing between."""
        raise Unsupported("the target has no hand_to_grammar")

    def front_end_seconds(self) -> float:
        """CPU time so far of all that prepares requests and replies, and not of the model."""
        raise Unsupported("the target has no front_end_seconds")

    def stop(self) -> None:  # noqa: B027
        """Release what killing the process would not. Not called after a crash or a hang."""
