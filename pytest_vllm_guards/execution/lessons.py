"""What the faults of a run have taught, so that none of them is paid for twice."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from ..checks.calls import Call, as_request
from ..checks.causes import Cause
from ..checks.scenario import Answer, Past, Send
from ..contract import Config

# How many culprits of a kind it takes to suspect all of that kind, for each of `Past.kinds`.
_CULPRITS_FOR_A_KIND = (1, 2, 4)


def key_of(calls: Sequence[Call]) -> str:
    """Short, because a body may have megabytes."""
    return hashlib.sha256(ascii(calls).encode()).hexdigest()


def past_of(check: str, key: str, answers: Sequence[Answer]) -> Past:
    """Its kinds are these very calls, all with their fields and fate, and all with their fate."""
    requests = [as_request(each.request) for each in answers]
    fields = {name for each in requests for name in each.params}
    fields |= {"hang_up" for each in requests if each.hang_up}
    fate = "served" if all(each.is_served for each in answers) else "unserved"
    return Past(check, (key, " ".join([fate, *sorted(fields), "only"]), fate))


class Lessons:
    def __init__(self) -> None:
        self._causes: set[Cause] = set()
        self._fatal: dict[tuple[Config, str], list[Answer]] = {}
        self._culprits: Counter[str] = Counter()
        self._waits: dict[str, float] = {}
        self._leaks: dict[frozenset[str], int] = {}

    def learn_cause(self, cause: Cause) -> None:
        self._causes.add(cause)

    def knows(self, cause: Cause) -> bool:
        return any(each.explains(cause) for each in self._causes)

    def knows_its_symptom(self, cause: Cause) -> bool:
        return any(each.is_like(cause) for each in self._causes)

    def learn_fatal(self, config: Config, answers: list[Answer]) -> None:
        """Checks share requests. A restart is dear, so what is sure to kill is not sent again."""
        self._fatal[config, key_of([each.request for each in answers])] = answers

    def fatal_answers(self, config: Config, key: str) -> list[Answer] | None:
        return self._fatal.get((config, key))

    def forget_hangs(self) -> None:
        self._causes = {each for each in self._causes if each.ending != "hung"}
        self._fatal = {k: v for k, v in self._fatal.items() if not any(it.early for it in v)}

    def learn_late_harm(self, culprit: Send, seconds: float) -> None:
        """The search for a culprit is dear, so the kit waits after the next ones of its kind."""
        self._waits.update(dict.fromkeys(self._suspect_kinds([culprit]), seconds))

    def wait_after(self, past: Past) -> float:
        return max(self._waits.get(each, 0) for each in past.kinds)

    def learn_leak(self, culprits: Sequence[Send]) -> None:
        """A leak would come back on each engine. So the next ones are replaced before it does."""
        self._leaks[frozenset(self._suspect_kinds(culprits))] = len(culprits) - 1

    def is_worn_out(self, history: Sequence[tuple[Send, ...]]) -> bool:
        """Whether one more step of a leaking kind would be too many."""
        return any(
            sum(not kinds.isdisjoint(step[0].past.kinds) for step in history) >= most
            for kinds, most in self._leaks.items()
        )

    def _suspect_kinds(self, culprits: Iterable[Send]) -> Iterator[str]:
        each_kind = (zip(it.past.kinds, _CULPRITS_FOR_A_KIND, strict=True) for it in culprits)
        for kind, least in {pair for pairs in each_kind for pair in pairs}:
            self._culprits[kind] += 1
            if self._culprits[kind] >= least:
                yield kind
