"""What the model is told to say, so that each hard part of decoding is met.

The words are single tokens of the kit's own tokenizers, with the space before them. There "日" and
"🙂" take several tokens, and in the byte-level one the tokens of " 日本" end inside characters.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from .decoding import Part, Piece, Token

Kind = Literal["byte_fallback", "byte_level"]
FALLBACK: Kind = "byte_fallback"
LEVEL: Kind = "byte_level"
BOTH = (FALLBACK, LEVEL)


@dataclasses.dataclass(frozen=True)
class Text:
    says: Sequence[Piece]
    params: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    """A `Piece` stands for its token in `stop_token_ids`, and a `Token` for its text in `stop`."""
    trait: str = ""
    """What is hard about the output or the prompt, for findings."""
    tokenizers: Sequence[Kind] = (FALLBACK,)
    prompt: Sequence[Piece] = ("FOUR FIVE",)
    cut: bool = False
    """`max_tokens` ends the output after all that it `says`, before the end token."""
    everywhere: bool = False
    """It goes to each route, and not only to `route`."""
    route: str = "completions"


WORDS = ("ONE TWO THREE FOUR FIVE",)
_SIGNS = ("ONE 日本語é🙂 TWO🙂🙂",)
_SPLIT, _BAD = "a character of several tokens", "an output with stray bytes"
_SEVERAL = "several stop strings"
_FIRST_BYTES, _LAST_BYTES = Part("🙂", None, -1), Part("🙂", -2)
_PLAIN_DECODING = {"skip_special_tokens": False}
_KEEPING = {"include_stop_str_in_output": True}

DECODED = {
    "words": Text(WORDS, everywhere=True),
    "length": Text(WORDS, trait="a cut by max_tokens", cut=True),
    "characters": Text(_SIGNS, trait=_SPLIT, tokenizers=BOTH, everywhere=True),
    "spaces": Text(
        ("ONE  TWO .\n\n\tit 's , n't \r\n   FIVE \n",),
        trait="white space",
        tokenizers=BOTH,
        everywhere=True,
    ),
    "escapes": Text(
        ('ONE"\\n\\\x00\x7f\u2028\x85&lt;\n\ndata: [DONE]\n\n{%s}\ufffd TWO',),
        trait="an output that JSON must escape",
        tokenizers=[LEVEL],
        everywhere=True,
    ),
    "leading-space": Text(
        (" TWO THREE",), {}, "a leading space", [LEVEL, FALLBACK], everywhere=True
    ),
    "leading-spaces": Text(("   TWO",), trait="a leading space"),
    "after-characters": Text(
        ("本 TWO",), trait="a prompt that ends in bytes", tokenizers=BOTH, prompt=["FOUR🙂日語"]
    ),
    "after-special": Text(
        (" TWO THREE",),
        trait="a prompt that ends in special tokens",
        prompt=["FOUR", *[Token.SPECIAL] * 8],
    ),
    "long": Text(("ONE 日本 TWO🙂" * 6,), trait=_SPLIT),
}

STOPPED = {
    "token": Text(WORDS, {"stop": [" THREE"]}),
    "inside-a-token": Text(WORDS, {"stop": "HRE"}, everywhere=True),
    "across-tokens": Text(WORDS, {"stop": ["WO THREE F"]}, everywhere=True),
    "at-the-start": Text((" TWO THREE",), {"stop": [" TW"]}, "a leading space"),
    "nothing-before": Text(WORDS, {"stop": ["ONE"]}, everywhere=True),
    "later-listed": Text(WORDS, {"stop": ["#", "FOUR", "TWO", "FIVE"]}, _SEVERAL, everywhere=True),
    "two-in-a-token": Text(WORDS, {"stop": ["EE", "TH"]}, _SEVERAL),
    "one-inside-another": Text(WORDS, {"stop": ["TWO THREE FOUR", "HR"]}, _SEVERAL),
    "false-start": Text(("ONE aabaabaaab TWO",), {"stop": ["aabaaab"]}),
    "twice": Text(("ONE TWO THREE TWO FOUR",), {"stop": ["TWO"]}),
    "unfinished": Text(WORDS, {"stop": ["FIVE#", "TWO#"]}),
    "unfinished-at-length": Text(WORDS, {"stop": ["UR FIVE#"]}, cut=True, everywhere=True),
    "at-length": Text(WORDS, {"stop": ["IV"]}, cut=True),
    "line-breaks": Text(("ONE\nTWO \n\nTHREE",), {"stop": ["\n\n"]}, tokenizers=BOTH),
    "characters": Text(_SIGNS, {"stop": ["語é🙂"]}, _SPLIT, BOTH, everywhere=True),
    "one-character": Text(("ONE 日本語🙂 TWO",), {"stop": ["🙂"]}, _SPLIT, BOTH),
    "no-pattern": Text(("ONE a TWO .* THREE",), {"stop": [".*", "two"]}),
    "in-the-prompt": Text((" TWO THREE",), {"stop": ["FIVE", "VE TW"]}),
    "across-special": Text(
        ("ONE TWO", *[Token.SPECIAL] * 6, " THREE FOUR"),
        {"stop": ["O THR"], "skip_special_tokens": True},
        "a special token",
    ),
    "special": Text(
        ("ONE", Token.SPECIAL, " TWO"), {"stop": [Token.SPECIAL], **_PLAIN_DECODING}, "", [LEVEL]
    ),
    "kept": Text(WORDS, {"stop": ["WO TH"], **_KEEPING}, everywhere=True),
    "kept-of-several": Text(WORDS, {"stop": ["FOUR", " TWO"], **_KEEPING}, _SEVERAL),
    "past-min-tokens": Text(WORDS, {"stop": ["TWO THREE"], "min_tokens": 2}),
    "below-min-tokens": Text(
        ("ONE TWO THREE FOUR TWO FIVE",), {"stop": ["TWO"], "min_tokens": 3}, everywhere=True
    ),
}

_WITH_AN_END = ("ONE TWO", Token.END, " THREE FOUR")
ENDED = {
    "end-token": Text(_WITH_AN_END, trait="an end token"),
    "end-token-first": Text((Token.END, "ONE"), trait="an end token", everywhere=True),
    "stop-token": Text(WORDS, {"stop_token_ids": ["#", " THREE"]}, everywhere=True),
    "stop-token-kept": Text(WORDS, {"stop_token_ids": [" THREE"], **_KEEPING}),
    "stop-token-special": Text(
        ("ONE TWO", Token.SPECIAL, " THREE"), {"stop_token_ids": [Token.SPECIAL]}, "", [LEVEL]
    ),
    "stop-token-then-string": Text(WORDS, {"stop_token_ids": [" THREE"], "stop": ["FOUR"]}),
    "string-then-stop-token": Text(WORDS, {"stop_token_ids": [" FOUR"], "stop": ["WO"]}),
    "ignore-eos": Text(_WITH_AN_END, {"ignore_eos": True}, cut=True, everywhere=True),
    "ignore-eos-and-stop": Text(_WITH_AN_END, {"ignore_eos": True, "stop": ["FOU"]}, cut=True),
}

_MARKED = ("ONE", Token.SPECIAL, " TWO", Token.SPECIAL, Token.SPECIAL, "é", Token.ADDED, " FOUR")
SPECIAL = {
    "added": Text(
        ("ONE", Token.ADDED, " TWO", Token.ADDED, Token.ADDED, "é"),
        trait="an added token",
        tokenizers=BOTH,
        everywhere=True,
    ),
    "skipped": Text(_MARKED, {"skip_special_tokens": True}, tokenizers=BOTH, everywhere=True),
    "skipped-run": Text(("ONE", *[Token.SPECIAL] * 9, " TWO"), {"skip_special_tokens": True}),
    "shown": Text(_MARKED, _PLAIN_DECODING, tokenizers=BOTH, cut=True, everywhere=True),
    "shown-unspaced": Text(
        _MARKED, {**_PLAIN_DECODING, "spaces_between_special_tokens": False}, cut=True
    ),
}

BROKEN = {
    "stray": Text(("ONE", _LAST_BYTES, " TWO THREE"), {}, _BAD, BOTH, everywhere=True),
    "unfinished": Text(("ONE", _FIRST_BYTES, " TWO日 THREE"), {}, _BAD, BOTH),
    "after-a-character": Text(("ONE日", _LAST_BYTES, " TWO THREE"), {}, _BAD, BOTH),
    "many": Text(("ONE", *[_LAST_BYTES] * 10, " TWO"), {}, _BAD, [LEVEL]),
    "last": Text(("ONE TWO", _FIRST_BYTES), {}, _BAD, BOTH),
    "then-a-stop": Text(("ONE", _LAST_BYTES, " TWO THREE FOUR"), {"stop": ["THR"]}, _BAD),
    "cut": Text(("ONE TWO", _FIRST_BYTES), {}, _BAD, BOTH, cut=True, everywhere=True),
    "cut-in-a-token": Text(
        ("ONE", Part(" 日本", None, -1)),
        trait="a last token that ends inside a character",
        tokenizers=[LEVEL],
        cut=True,
    ),
    "unassigned": Text(
        ("ONE", Token.UNASSIGNED, " TWO", Token.UNASSIGNED, "日 THREE"),
        trait="an unassigned ID",
        tokenizers=BOTH,
        everywhere=True,
    ),
}


def _echo(says: Sequence[Piece], prompt: Sequence[Piece], *kinds: Kind, **params: Any) -> Text:
    params = {"echo": True, **params}
    return Text(says, params, "", kinds or BOTH, prompt)


ECHOED = {
    "words": _echo((" TWO THREE",), ["FOUR FIVE"]),
    "characters": _echo(("語 TWO",), ["FOUR 日本 .\n🙂"]),
    "spaces": _echo((" TWO",), ["  FOUR .  "]),
    "special": _echo((" TWO",), ["FOUR", Token.SPECIAL, Token.ADDED, " FIVE"], LEVEL),
    "prompt-alone": _echo(WORDS, ["FOUR 日本 FIVE"], max_tokens=0),
    "stop-in-the-prompt": _echo((" TWO FOUR ONE",), ["ONE FOUR FIVE"], LEVEL, stop=["FOUR"]),
    "message": Text(
        ("ONE TWO",),
        {"echo": True, "continue_final_message": True, "add_generation_prompt": False},
        route="chat",
    ),
    "truncated": _echo((" TWO",), ["ONE THREE FOUR FIVE"], LEVEL, truncate_prompt_tokens=2),
}

_SCORED = {"logprobs": 1}
SCORED = {
    "words": Text(WORDS, _SCORED, everywhere=True),
    "spaces": Text(("ONE  TWO .\n\n it",), _SCORED, "white space", BOTH),
    "characters": Text(_SIGNS, _SCORED, _SPLIT, BOTH, ["FOUR🙂é FIVE"], everywhere=True),
    "special": Text(_MARKED, _SCORED, "a special token", BOTH),
    "stopped": Text(WORDS, {**_SCORED, "stop": ["EE FOUR"]}, tokenizers=[LEVEL], everywhere=True),
    "none-beside": Text(WORDS, {"logprobs": 0}, tokenizers=[LEVEL], everywhere=True),
    "as-ids": Text(_SIGNS, {**_SCORED, "return_tokens_as_token_ids": True}, everywhere=True),
    "prompt-alone": _echo(WORDS, ["FOUR 日本 FIVE"], max_tokens=0, **_SCORED),
    "truncated": _echo(WORDS, ["ONE THREE FOUR FIVE"], LEVEL, truncate_prompt_tokens=2, **_SCORED),
}
