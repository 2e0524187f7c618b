"""The guards, their numbered requirements, and the profiles that group them."""

from __future__ import annotations

import dataclasses
from typing import NamedTuple

from . import Expectation

CORE = ("offsets", "padding", "unassigned", "vocab_cost")
HARDENED = ("token_ids", "lengths", "limits", "numbers", "grammars", "neighbours")
TRAFFIC = ("cancellation", "batching", "caching")
API = ("bodies", "chat", "tools", "media", "pooling")
SERVING = TRAFFIC + API
PROFILES = {"core": CORE, "hardened": CORE + HARDENED, "serving": CORE + HARDENED + SERVING}


class Stall(NamedTuple):
    ratio: int
    seconds: float


STALL = Stall(20, 0.5)
"""A request is held up if it takes this many times as long as alone, and at least this long."""


@dataclasses.dataclass(frozen=True)
class Requirement:
    id: str
    guard: str = ""
    expectation: Expectation | None = None
    """The class of its cases, unless one states its own. None if its checks ask other things."""
    main: bool = False
    """The guard cannot pass unless a fixed case of this requirement did."""
    text: str = ""
    fix: str = ""

    def worded(self, text: str, fix: str) -> Requirement:
        return dataclasses.replace(self, text=text, fix=fix)

    @property
    def defence_in_depth(self) -> bool:
        """Only the kit's own calls are known to reach what it is about."""
        return self.id in ("GRA-5", "GRA-6")

    @property
    def unseen_by_clients(self) -> bool:
        """To break its rule changes no reply by itself."""
        return self.id in ("PAD-1", "PAD-2", "UNA-2")


_ALL = (
    Requirement("OFF-1", "offsets", main=True).worded(
        "Every offset from 0 to the prompt length, both included, is accepted.",
        "Allow offset == prompt length in the input processor and the scheduler, and return an "
        "empty slice for it.",
    ),
    Requirement("OFF-2", "offsets", main=True).worded(
        "Any other integer is rejected, naming the parameter, before the engine core.",
        "In the input processor, raise the validation error, with the parameter's name, unless 0 "
        "<= offset <= prompt length. Do not clamp or narrow the value first.",
    ),
    Requirement("OFF-3", "offsets").worded(
        "A bad offset is rejected while routed-expert output is off, too.",
        "Check the offset whether or not routing is on: it is serialized either way.",
    ),
    Requirement("OFF-4", "offsets").worded(
        "The routing rows start at exactly the offset. At the prompt length the slice is empty.",
        "Slice the prompt's rows from the offset, and return an empty slice as empty, not as None.",
    ),
    Requirement("OFF-5", "offsets").worded(
        "The bound is the prompt's length as the engine runs it.",
        "Take the length after templating, tokenizing and truncating, and from the embeddings "
        "where there are no token IDs.",
    ),
    Requirement("OFF-6", "offsets").worded(
        "A bad offset is still rejected under `python -O`.",
        "Raise the validation error from an `if`; `assert` and `__debug__` are compiled away.",
    ),
    Requirement("PAD-1", "padding", main=True).worded(
        "No negative ID reaches any method of a grammar.",
        "Cut each draft at its first negative ID, on the path that all backends share: both where "
        "drafts are validated and where masks are filled.",
    ),
    Requirement("PAD-2", "padding", main=True).worded(
        "The draft before the first negative ID reaches the grammar whole, and nothing after it.",
        "Keep exactly the tokens before the first negative ID. Do not filter, replace, or drop "
        "the row; 0 is a token.",
    ),
    Requirement("PAD-3", "padding").worded(
        "A padded draft changes nothing in the output, which still fits the grammar.",
        "Fill a mask for every position up to and including the first padded one, then roll the "
        "grammar back by the tokens that it really accepted.",
    ),
    Requirement("PAD-4", "padding").worded(
        "Other requests in the batch, constrained or not, are unharmed by a padded draft.",
        "Cut each request's draft on its own, and keep every request's mask rows in their places.",
    ),
    Requirement("UNA-1", "unassigned", main=True).worded(
        "The engine never samples an unassigned ID, and still samples assigned ones.",
        "Before top-k, top-p and argmax, set to -inf the logit of every ID that the tokenizer's "
        "tables, added tokens included, do not hold. examples/mask_unassigned.py does so for "
        "vLLM.",
    ),
    Requirement("UNA-2", "unassigned").worded(
        "A random-prompt generator draws only assigned IDs, from the whole vocabulary.",
        "Draw from the IDs in the tokenizer's tables, not from a range up to its size.",
    ),
    Requirement("UNA-3", "unassigned").worded(
        "An unassigned ID, in a prompt or from the model, is served or rejected.",
        "Decode an unassigned ID to no text, or refuse the request with a client error.",
    ),
    Requirement("VOC-1", "vocab_cost", main=True).worded(
        "The front end's CPU time per request does not grow with the vocabulary.",
        "Count, copy or scan the vocabulary once, when the tokenizer is loaded.",
    ),
    Requirement("VOC-2", "vocab_cost").worded(
        "The vocabulary's size counts added tokens: the highest added ID is a legal prompt token.",
        "Take the size as the highest ID plus one, with added tokens included.",
    ),
    Requirement("TOK-1", "token_ids", "valid", main=True).worded(
        "The first and the last assigned ID are served, in every field that carries an ID.",
        "Allow every ID from 0 to the last token, added ones included.",
    ),
    Requirement("TOK-2", "token_ids", "invalid", main=True).worded(
        "An ID outside the logits is rejected, and never wrapped or counted from the end.",
        "Require 0 <= ID < the width of the logits in the front end, before any conversion.",
    ),
    Requirement("TOK-3", "token_ids", "either").worded(
        "Any other ID is served or rejected, and never taken for another.",
        "Bound every ID that can index the logits, stop tokens and bad words included.",
    ),
    Requirement("LEN-1", "lengths", "valid", main=True).worded(
        "A request that fits the context is served, with no more than max_tokens tokens.",
        "Compare the prompt's length, after truncation, with the real context length.",
    ),
    Requirement("LEN-2", "lengths", "invalid", main=True).worded(
        "A prompt longer than the context is rejected.",
        "Check the length of every form of prompt, on every route, before it is queued.",
    ),
    Requirement("LEN-3", "lengths", "either").worded(
        "An empty prompt, and a length or offset at any edge, is served or rejected.",
        "Bound each length and offset in the front end; refuse an empty prompt there.",
    ),
    Requirement("LIM-1", "limits", "valid", main=True).worded(
        "Ordinary counts and short lists are served.",
        "Set each cap to what the worker can hold, and no lower.",
    ),
    Requirement("LIM-2", "limits", "invalid", main=True).worded(
        "A count that cannot be met is rejected.",
        "Require 1 <= n <= a cap in the front end.",
    ),
    Requirement("LIM-3", "limits", "either").worded(
        "A count or list size around a cap is served or rejected.",
        "Enforce each of the worker's caps in the front end, counting what it adds itself.",
    ),
    Requirement("LIM-4", "limits", "either").worded(
        "An ordinary request for an optional feature is served and applied, or rejected.",
        "Refuse what the worker lacks in the front end or the platform's request hook.",
    ),
    Requirement("LIM-5", "limits", "either").worded(
        "No combination of fields harms the engine.",
        "Validate these fields together in the front end, and fail only their own request.",
    ),
    Requirement("NUM-1", "numbers", "valid", main=True).worded(
        "Ordinary numbers and any well-formed text are served.",
        "Take a whole number for a float, 0 as a value, and text beyond 16 bits.",
    ),
    Requirement("NUM-2", "numbers", "invalid", main=True).worded(
        "NaN, an infinite temperature or penalty, and a fraction for an ID are rejected.",
        "Require whole IDs and finite values: NaN passes each comparison that seeks a bad one.",
    ),
    Requirement("NUM-3", "numbers", "either").worded(
        "A value at the edge of its type, or of the wrong type, is served or rejected.",
        "Check the type, the width and the encoding before the request is registered or sent.",
    ),
    Requirement("GRA-1", "grammars", "valid", main=True).worded(
        "An ordinary constraint is served to its end, and the output fits it.",
        "Apply the mask at every step, and let a finished grammar take the end token.",
    ),
    Requirement("GRA-2", "grammars", "invalid", main=True).worded(
        "A malformed constraint is rejected.",
        "Compile it before the request is queued, and turn a failure into a client error.",
    ),
    Requirement("GRA-3", "grammars", "either").worded(
        "An empty, unsatisfiable, deep or costly constraint is served or rejected.",
        "Cap a constraint's size, depth and compile time; fail only its own request.",
    ),
    Requirement("GRA-4", "grammars", "either").worded(
        "A constraint holds even where min_tokens asks for more than it allows.",
        "Let a finished grammar stop, or refuse the combination.",
    ),
    Requirement("GRA-5", "grammars", "either").worded(
        "A grammar backend that is handed padding does not raise.",
        "Cut the draft at its first negative ID in each backend, too.",
    ),
    Requirement("GRA-6", "grammars", "valid").worded(
        "A draft padded with another negative value does no harm.",
        "Test for padding with ID < 0, not with ID == -1.",
    ),
    Requirement("NEI-1", "neighbours", "valid", main=True).worded(
        "Running requests finish unchanged when a valid one of another sort joins them.",
        "Keep each request's parameters, masks and outputs in its own row of the batch.",
    ),
    Requirement("NEI-2", "neighbours", "invalid", main=True).worded(
        "Running requests finish unchanged when an invalid one is rejected.",
        "Refuse it before it shares any state with other requests.",
    ),
    Requirement("NEI-3", "neighbours", "either").worded(
        "Running requests finish unchanged whatever becomes of a doubtful one.",
        "Fail that request alone, and not its batch or the engine.",
    ),
    Requirement("CAN-1", "cancellation", main=True).worded(
        "A request that leaves, in any phase, harms neither the engine nor another request.",
        "Let every step expect that its requests may be gone, and free only what is theirs.",
    ),
    Requirement("CAN-2", "cancellation").worded(
        "A request that has left or ended is no longer run, and gets no more output.",
        "Take it, and each of its completions, out of every queue that it may be in.",
    ),
    Requirement("CAN-3", "cancellation", main=True).worded(
        "A request that has left gives back all that it held.",
        "Free its blocks, its seat and its state on the abort's path, as at a normal end.",
    ),
    Requirement("CAN-4", "cancellation").worded(
        "A request ID can be used again. While it is in use, the second may be rejected.",
        "Give each request an ID of the engine's own, and keep the client's only for replies.",
    ),
    Requirement("CAN-5", "cancellation").worded(
        "Under any schedule of aborts, each request ends once, and with its right reply.",
        "Follow the shrunk schedule step by step: each move in it is needed.",
    ),
    Requirement("BAT-1", "batching", main=True).worded(
        "Requests of unlike lengths each get the reply that they get alone.",
        "Keep each request's positions, slots and output in its own row, as rows come and go.",
    ),
    Requirement("BAT-2", "batching", main=True).worded(
        "A request with an optional feature and one without do not affect each other.",
        "Write a row's whole state when a request takes it, and move it with the request.",
    ),
    Requirement("BAT-3", "batching").worded(
        "Requests for different adapters each get their own adapter's reply.",
        "Carry the adapter with the request into every step, and into the cache's keys.",
    ),
    Requirement("BAT-4", "batching").worded(
        "Under any schedule of mixed requests, each ends once, and with its right reply.",
        "Follow the shrunk schedule step by step: each move in it is needed.",
    ),
    Requirement("CAC-1", "caching", main=True).worded(
        "A repeat or a near-repeat of a prompt gets the reply that it gets with no cache.",
        "Key a block by all tokens up to its end, and publish it only once it is computed.",
    ),
    Requirement("CAC-2", "caching").worded(
        "Nothing cached is shared between salts, adapters, or tokens and embeddings.",
        "Put each of them into the key of the first block.",
    ),
    Requirement("CAC-3", "caching").worded(
        "Eviction, preemption and a reset of the cache change no reply.",
        "Drop a block's key when it is reused, or when its step is called off. Resume a request "
        "from its tokens alone.",
    ),
    Requirement("CAC-4", "caching").worded(
        "With a cache that is too small for the load, every request still ends.",
        "Never preempt the request that is furthest ahead: break ties in a fixed order.",
    ),
    Requirement("CAC-5", "caching").worded(
        "Under any schedule on a tight cache, each request ends once, with its right reply.",
        "Follow the shrunk schedule step by step: each move in it is needed.",
    ),
    Requirement("BOD-1", "bodies", "valid", main=True).worded(
        "An everyday body is served with something in the reply, on each route of the server.",
        "Answer with what the route's API promises, or refuse the route as a whole.",
    ),
    Requirement("BOD-2", "bodies", "invalid", main=True).worded(
        "A body that is no JSON is rejected.",
        "Turn each failure of the parser, and of decoding, into a client error.",
    ),
    Requirement("BOD-3", "bodies", "either").worded(
        "A body of any shape, with any values, is served or rejected; an everyday one is served.",
        "Check the body's depth, types and ranges on every route, before anything reads it.",
    ),
    Requirement("BOD-4", "bodies", "either").worded(
        "While a costly request is being prepared, a plain one is still served.",
        "Cap a request's size first, and render and tokenize it away from the serving loop.",
    ),
    Requirement("CHA-1", "chat", "valid", main=True).worded(
        "An everyday conversation is served, with something in the reply.",
        "Render it with the model's chat template.",
    ),
    Requirement("CHA-2", "chat", "invalid", main=True).worded(
        "A conversation that holds no messages, but other values, is rejected.",
        "Check the type of each message before it is rendered.",
    ),
    Requirement("CHA-3", "chat", "either").worded(
        "Any conversation, with any options, is served or rejected; an everyday one is served.",
        "Turn each failure of the template into a client error, and keep the client's options "
        "apart from the renderer's own arguments.",
    ),
    Requirement("TOO-1", "tools", "valid", main=True).worded(
        "A conversation that offers an ordinary tool is served.",
        "Hand the definitions to the chat template, and the output to the parser.",
    ),
    Requirement("TOO-2", "tools", "invalid").worded(
        "A list of tools that holds no tools, but other values, is rejected.",
        "Check the type of each definition before it is rendered.",
    ),
    Requirement("TOO-3", "tools", "either").worded(
        "Any definition, choice or history of tools is served or rejected; an everyday one is "
        "served.",
        "Cap a schema's depth, and check names, schemas and arguments in the front end.",
    ),
    Requirement("TOO-4", "tools").worded(
        "No output of the model breaks a parser, and a stream agrees with the whole reply.",
        "Give back as text whatever does not parse, and hold back a marker until it is whole.",
    ),
    Requirement("MED-1", "media", "valid", main=True).worded(
        "An ordinary image, sound or tensor is served.",
        "Decode it, and give the model one placeholder for each of its features.",
    ),
    Requirement("MED-2", "media", "invalid").worded(
        "Data that are no image, sound or tensor are rejected.",
        "Turn each failure of the decoder into a client error.",
    ),
    Requirement("MED-3", "media", "either").worded(
        "Any medium, and a placeholder without one, is served or rejected; an everyday one is "
        "served.",
        "Check sizes, shapes, types and the count of placeholders before the request is queued.",
    ),
    Requirement("POO-1", "pooling", "valid", main=True).worded(
        "An everyday input to embed, score or rerank is served, with one result for each.",
        "Answer with one result for each input.",
    ),
    Requirement("POO-2", "pooling", "invalid", main=True).worded(
        "An input that is no text and no token ID, or a body that is no JSON, is rejected.",
        "Check the type of each input in the front end.",
    ),
    Requirement("POO-3", "pooling", "either").worded(
        "Any input or batch, also past the context, is served or rejected; an everyday one is "
        "served.",
        "Refuse an empty input, and hold each to what one step of the scheduler can take.",
    ),
)
REQUIREMENTS = {each.id: each for each in _ALL}

_OF_THE_RUN = (
    Requirement("RUN-1").worded(
        "The legal requests that find out what the engine offers do it no harm.",
        "Serve the request, or refuse it with a client error.",
    ),
    Requirement("RUN-2").worded(
        "The engine goes on serving when it is sent only legal requests, or none.",
        "The history, and the engine's output, show where to look.",
    ),
    Requirement("RUN-3").worded(
        "The engine does not fail at random.",
        "If the kit launches the engine, it looks for the cause on fresh ones.",
    ),
)
INCIDENTS = {each.id: each for each in _OF_THE_RUN}
"""No check is about these. Harm that breaks one fails the guard that was running."""
