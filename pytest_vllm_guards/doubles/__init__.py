"""Doubles and assertions for an engine's own unit tests; docs/fixtures.md walks through them.

Importing this needs only the standard library and numpy. `doubles.strategies` needs Hypothesis.
"""

from .assertions import (
    assert_draft_trimmed,
    assert_no_padding_seen,
    assert_offset_checked,
    assert_schedule_holds,
)
from .grammars import RaisingGrammar, RecordingGrammar, WarningGrammar
from .inputs import (
    ClampingInputProcessor,
    ExclusiveInputProcessor,
    FaithfulInputProcessor,
    UncheckedInputProcessor,
    ValidationError,
)
from .matcher import MockMatcher
from .spy import GrammarSpy

__all__ = [
    "ClampingInputProcessor",
    "ExclusiveInputProcessor",
    "FaithfulInputProcessor",
    "GrammarSpy",
    "MockMatcher",
    "RaisingGrammar",
    "RecordingGrammar",
    "UncheckedInputProcessor",
    "ValidationError",
    "WarningGrammar",
    "assert_draft_trimmed",
    "assert_no_padding_seen",
    "assert_offset_checked",
    "assert_schedule_holds",
]
