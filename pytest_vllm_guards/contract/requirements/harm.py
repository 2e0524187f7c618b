"""The requirements of `core`, `hardened` and `serving`: no client can harm the engine."""

from __future__ import annotations

from .requirement import Requirement

ALL = (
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
        "The first and the last assigned ID are served, in every field that carries an ID."
    ),
    Requirement("TOK-2", "token_ids", "invalid", main=True).worded(
        "An ID outside the logits is rejected, and never wrapped or counted from the end."
    ),
    Requirement("TOK-3", "token_ids", "either").worded(
        "Any other ID is served or rejected, and never taken for another."
    ),
    Requirement("LEN-1", "lengths", "valid", main=True).worded(
        "A request that fits the context is served, with no more than max_tokens tokens."
    ),
    Requirement("LEN-2", "lengths", "invalid", main=True).worded(
        "A prompt longer than the context is rejected."
    ),
    Requirement("LEN-3", "lengths", "either").worded(
        "An empty prompt, and a length or offset at any edge, is served or rejected."
    ),
    Requirement("LIM-1", "limits", "valid", main=True).worded(
        "Ordinary counts and short lists are served."
    ),
    Requirement("LIM-2", "limits", "invalid", main=True).worded(
        "A count that cannot be met is rejected."
    ),
    Requirement("LIM-3", "limits", "either").worded(
        "A count or list size around a cap is served or rejected."
    ),
    Requirement("LIM-4", "limits", "either").worded(
        "An ordinary request for an optional feature is served and applied, or rejected."
    ),
    Requirement("LIM-5", "limits", "either").worded("No combination of fields harms the engine."),
    Requirement("NUM-1", "numbers", "valid", main=True).worded(
        "Ordinary numbers and any well-formed text are served."
    ),
    Requirement("NUM-2", "numbers", "invalid", main=True).worded(
        "NaN, an infinite temperature or penalty, and a fraction for an ID are rejected."
    ),
    Requirement("NUM-3", "numbers", "either").worded(
        "A value at the edge of its type, or of the wrong type, is served or rejected."
    ),
    Requirement("GRA-1", "grammars", "valid", main=True).worded(
        "An ordinary constraint is served to its end, and the output fits it."
    ),
    Requirement("GRA-2", "grammars", "invalid", main=True).worded(
        "A malformed constraint is rejected."
    ),
    Requirement("GRA-3", "grammars", "either").worded(
        "An empty, unsatisfiable, deep or costly constraint is served or rejected."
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
        "Running requests finish unchanged when a valid one of another sort joins them."
    ),
    Requirement("NEI-2", "neighbours", "invalid", main=True).worded(
        "Running requests finish unchanged when an invalid one is rejected."
    ),
    Requirement("NEI-3", "neighbours", "either").worded(
        "Running requests finish unchanged whatever becomes of a doubtful one."
    ),
    Requirement("CAN-1", "cancellation", main=True).worded(
        "A request that leaves, in any phase, harms neither the engine nor another request."
    ),
    Requirement("CAN-2", "cancellation").worded(
        "A request that has left or ended is no longer run, and gets no more output."
    ),
    Requirement("CAN-3", "cancellation", main=True).worded(
        "A request that has left gives back all that it held."
    ),
    Requirement("CAN-4", "cancellation").worded(
        "A request ID can be used again. While it is in use, the second may be rejected."
    ),
    Requirement("CAN-5", "cancellation").worded(
        "Under any schedule of aborts, each request ends once, and with its right reply."
    ),
    Requirement("BAT-1", "batching", main=True).worded(
        "Requests of unlike lengths each get the reply that they get alone."
    ),
    Requirement("BAT-2", "batching", main=True).worded(
        "A request with an optional feature and one without do not affect each other."
    ),
    Requirement("BAT-3", "batching").worded(
        "Requests for different adapters each get their own adapter's reply."
    ),
    Requirement("BAT-4", "batching").worded(
        "Under any schedule of mixed requests, each ends once, and with its right reply."
    ),
    Requirement("CAC-1", "caching", main=True).worded(
        "A repeat or a near-repeat of a prompt gets the reply that it gets with no cache."
    ),
    Requirement("CAC-2", "caching").worded(
        "Nothing cached is shared between salts, adapters, or tokens and embeddings."
    ),
    Requirement("CAC-3", "caching").worded(
        "Eviction, preemption and a reset of the cache change no reply."
    ),
    Requirement("CAC-4", "caching").worded(
        "With a cache that is too small for the load, every request still ends."
    ),
    Requirement("CAC-5", "caching").worded(
        "Under any schedule on a tight cache, each request ends once, with its right reply."
    ),
    Requirement("BOD-1", "bodies", "valid", main=True).worded(
        "An everyday body is served with something in the reply, on each route of the server."
    ),
    Requirement("BOD-2", "bodies", "invalid", main=True).worded(
        "A body that is no JSON is rejected."
    ),
    Requirement("BOD-3", "bodies", "either").worded(
        "A body of any shape, with any values, is served or rejected; an everyday one is served."
    ),
    Requirement("BOD-4", "bodies", "either").worded(
        "While a costly request is being prepared, a plain one is still served.",
        "Cap a request's size first, and render and tokenize it away from the serving loop.",
    ),
    Requirement("CHA-1", "chat", "valid", main=True).worded(
        "An everyday conversation is served, with something in the reply."
    ),
    Requirement("CHA-2", "chat", "invalid", main=True).worded(
        "A conversation that holds no messages, but other values, is rejected."
    ),
    Requirement("CHA-3", "chat", "either").worded(
        "Any conversation, with any options, is served or rejected; an everyday one is served."
    ),
    Requirement("TOO-1", "tools", "valid", main=True).worded(
        "A conversation that offers an ordinary tool is served."
    ),
    Requirement("TOO-2", "tools", "invalid").worded(
        "A list of tools that holds no tools, but other values, is rejected."
    ),
    Requirement("TOO-3", "tools", "either").worded(
        "Any definition, choice or history of tools is served or rejected; an everyday one is "
        "served."
    ),
    Requirement("TOO-4", "tools").worded(
        "No output of the model breaks a parser, and a stream agrees with the whole reply."
    ),
    Requirement("MED-1", "media", "valid", main=True).worded(
        "An ordinary image, sound or tensor is served."
    ),
    Requirement("MED-2", "media", "invalid").worded(
        "Data that are no image, sound or tensor are rejected."
    ),
    Requirement("MED-3", "media", "either").worded(
        "Any medium, and a placeholder without one, is served or rejected; an everyday one is "
        "served."
    ),
    Requirement("POO-1", "pooling", "valid", main=True).worded(
        "An everyday input to embed, score or rerank is served, with one result for each."
    ),
    Requirement("POO-2", "pooling", "invalid", main=True).worded(
        "An input that is no text and no token ID, or a body that is no JSON, is rejected."
    ),
    Requirement("POO-3", "pooling", "either").worded(
        "Any input or batch, also past the context, is served or rejected; an everyday one is "
        "served."
    ),
)
