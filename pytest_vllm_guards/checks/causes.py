"""What makes two failures the same fault, in one run or in two."""

from __future__ import annotations

import dataclasses
import hashlib
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePath
from typing import NamedTuple

from ..contract.stepping import Schedule
from .calls import as_request
from .judgement import Judgement
from .scenario import Answer, Frame
from .signs import sign_of
from .statements import statement
from .suspects import kind_of, oddity_of, suspects

_KIT = f"/{Path(__file__).parents[1].name}/"
_STAND_INS = re.compile("/(workers|stand_ins)/")
_LIBRARY = re.compile(r"/(site|dist)-packages/|/lib(64)?/python3[^/]*/|^<")
AT_RANDOM = "at-random"
_SCHEDULE, _CACHE = "schedule", "cache"
_PRESSURE = {"chunks", "small cache", "priorities", "overcommit"}
"""These only bring a schedule to the moment of its fault, and any of them may do so."""
_BARE_REFUSAL = len("HTTP 400: Bad Request".split())
_NUMBERS = ("token_id", "count", "length", "integer", "float", "boolean")
_FIELDS_FOR_ONE_FAULT = {"lone-surrogate": 2, "not-finite": 3}
"""If such a value does the same harm in so many fields, the fault is in how a body is read."""

Key = tuple[str, ...]


@dataclasses.dataclass(frozen=True)
class Cause:
    ending: str
    rule: str
    """With `ending`, the symptom."""
    place: Key
    """Where the engine raised, if it printed that."""
    suspects: frozenset[str]
    values: frozenset[str] = frozenset()
    """A digest of each suspect field with its value."""
    oddity: str = ""
    """Of the value, if there is one suspect."""
    spreads: bool = False
    """The harm fell on other requests."""
    leaks: bool = False
    """It takes several requests, one after another."""
    refusal: str = ""
    """A digest of the engine's reason for refusing a legal request, if it gave one."""
    sign: str = ""
    """Of a schedule about the cache, how it broke its rule."""

    @staticmethod
    def of(failure: Judgement) -> Cause:
        answer, odd = failure.answer, suspects(failure)
        assert answer is not None
        place = place_of(answer)
        # Any text or list in a number's place is just of the wrong type, whatever its size.
        numbers = {name for name in odd if answer.engine.fields.get(name) in _NUMBERS}
        kinds = {name if name in numbers else kind_of(name, value) for name, value in odd.items()}
        # A case that changes several fields names them together, and one that changes none has "".
        kinds = {field for each in kinds for field in each.split("+") if field}
        sign = ""
        if failure.sent and isinstance(schedule := failure.sent[0], Schedule):
            kinds, odd = {_CACHE if schedule.setup.core_only else _SCHEDULE, *kinds} - _PRESSURE, {}
            sign = sign_of(failure.rule, answer.log) if schedule.setup.core_only else ""
        is_explained = answer.outcome == "rejected" and len(answer.message.split()) > _BARE_REFUSAL
        return Cause(
            # Endless work meets the deadline or the bound of memory first, by the machine's speed.
            ending="hung" if answer.ran_away else answer.outcome,
            rule=failure.rule,
            place=place.cause if place else (),
            suspects=frozenset(kinds),
            values=frozenset(map(_digest, odd.items())),
            oddity=oddity_of([*odd.values()]) if answer.harmful and len(odd) == 1 else "",
            spreads=answer.fatal or failure.role == "bystander",
            leaks=failure.is_late and len(failure.history) > 1,
            refusal=_digest(answer.message) if is_explained and not failure.rule else "",
            sign=sign,
        )

    @property
    def is_simulated(self) -> bool:
        return not self.suspects.isdisjoint([_SCHEDULE, _CACHE])

    @property
    def key(self) -> Key:
        """What a finding's ID is made of. It stays the same from one release to the next."""
        names = sorted(self.suspects, key=lambda each: (each not in (_SCHEDULE, _CACHE), each))
        parts = ["+".join(names) or "plain-request", self.ending, self.rule]
        if _CACHE in self.suspects:  # The first two parts are the readable half of an ID.
            parts.insert(1, self.sign or self.rule.rpartition(".")[2])
        return self.place or tuple(filter(None, [*parts, "leak" if self.leaks else ""]))

    def is_like(self, other: Cause) -> bool:
        """Whether the engine did the same, whatever it was sent. This is what a trial asks."""
        if self.place and other.place:
            return self.place == other.place
        return (self.ending, self.rule) == (other.ending, other.rule)

    def explains(self, other: Cause) -> bool:
        """Whether `other` is this fault again. Only this one need have been shrunk."""
        if other.place:
            return self.place == other.place
        if self.refusal and self.refusal == other.refusal:
            return True
        # A server may keep a traceback to itself, and a slow death first shows in a neighbour.
        same_harm = self.is_like(other) or (self.ending == "crashed" and other.spreads)
        if same_harm and self.values and self.values <= other.values:
            return True
        if self.place or not self.is_like(other):
            return False
        if _CACHE in self.suspects:  # A fault that needs one feature more is another fault.
            return (self.suspects, self.sign) == (other.suspects, other.sign)
        # A rule that an ordinary request breaks is broken with any field. An error is too common.
        return self.suspects <= other.suspects if self.suspects or self.rule else not other.suspects


def faults(causes: Iterable[Cause]) -> dict[Cause, Key]:
    """For each cause of a run, the key of the plainest one that explains it."""

    def plainness(it: Cause) -> tuple[object, ...]:
        evidence = not it.place, it.ending != "crashed"
        return (
            *evidence,
            len(it.suspects),
            it.leaks,
            it.oddity,
            it.key,
            sorted(it.values),
            it.refusal,
        )

    heads: list[Cause] = []
    head_of = {}
    for cause in sorted(set(causes), key=plainness):
        head_of[cause] = next((each for each in heads if each.explains(cause)), cause)
        if head_of[cause].key == cause.key:
            heads.append(cause)
    odd = {each for each in head_of.values() if each.oddity and not each.place}
    fields = Counter(
        (oddity, ending) for oddity, ending, _ in {(it.oddity, it.ending, it.key) for it in odd}
    )
    wide = {it for it in odd if fields[it.oddity, it.ending] >= _FIELDS_FOR_ONE_FAULT[it.oddity]}
    return {
        cause: (head.oddity, head.ending) if head in wide else head.key
        for cause, head in head_of.items()
    }


class Place(NamedTuple):
    """Where the engine raised. A line of its log has no exception and no function."""

    exception: str
    file: str
    line: int
    function: str
    statement: str
    refuses: str = ""
    """The field that the function meant to refuse. However it words that, it has one fault."""

    @property
    def cause(self) -> Key:
        """No file, line or module, as code moves between releases."""
        if not self.function:
            return "logged", self.statement or PurePath(self.file).name
        return self.function, self.exception.rpartition(".")[2], self.refuses or self.statement


def place_of(answer: Answer) -> Place | None:
    if not (answer.harmful and answer.raised and (frame := origin(answer)[1])):
        return None
    # A comprehension or a lambda goes by the name of the function that holds it.
    outer = answer.raised.frames[: answer.raised.frames.index(frame) + 1]
    named = [each.function for each in outer if not each.function.startswith("<")]
    function = named[-1] if named else frame.function
    text = statement(frame, answer.raised.text)
    refused = ""
    if re.match(r"(if .*: )?raise ", text) and answer.outcome == "errored" and not answer.fatal:
        fields = as_request(answer.request).params
        refused = next((it for it in re.findall(r"\w+", answer.raised.text) if it in fields), "")
    return Place(answer.raised.name, frame.path, frame.line, function, text, refused)


def id_of(cause: Sequence[str]) -> str:
    """The first two parts of the cause, and a digest of all of it."""
    name = re.sub(r"[^\w+]+", "-", "-".join(cause[:2]), flags=re.ASCII)[:40].strip("-_")
    # Versions of Python differ in how they space, quote and bracket the same statement.
    bare = [re.sub(r"""[\s'"\\()]""", "", each) for each in cause]
    return f"{name}-{_digest(bare)[:6]}"


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]


def origin(answer: Answer) -> tuple[str, Frame | None]:
    """The owner of the innermost frame that is no library's, and that frame."""
    frames = answer.raised.frames if answer.raised else ()
    for frame in reversed(frames):
        if _within(frame, *answer.engine.stand_ins):
            return "a stand-in", frame
        if _within(frame, *answer.engine.code) or f"{_KIT}targets/reference/" in frame.path:
            return "the engine", frame
        if _KIT in frame.path:
            return "a stand-in" if _STAND_INS.search(frame.path) else "the kit", frame
        if not _LIBRARY.search(frame.path):
            return "the engine", frame
    return "the engine", frames[-1] if frames else None


def _within(frame: Frame, *modules: str) -> bool:
    """By the part of the path below where packages are installed. The kit has a folder `vllm`."""
    path = "/" + _LIBRARY.split(frame.path)[-1].lstrip("/")
    places = (re.escape(each.replace(".", "/")) for each in modules)
    return _KIT not in path and any(re.search(rf"/{each}(/|\.py$)", path) for each in places)
