"""The kinds of cached layer that the oracle can have. Each says which positions a step reads."""

from __future__ import annotations

from .stepping import Setup


class Layer:
    """Full attention. The other kinds differ from it."""

    name, words = "full", "the full-attention layer"
    reads_first = False
    """It reads before the batch has written."""

    def reads(self, start: int, stop: int) -> range:
        """For a step that computes from `start` up to `stop`."""
        return range(stop)

    def first_kept(self, start: int, drafts: int) -> int:
        """From here on, each position of the step needs a slot. Its drafts begin at `drafts`."""
        return start


class Window(Layer):
    name, words = "window", "the sliding-window layer"

    def __init__(self, width: int) -> None:
        self._width = width

    def reads(self, start: int, stop: int) -> range:
        return range(max(0, start + 1 - self._width), stop)


class LocalChunks(Layer):
    name, words = "local", "the chunked local-attention layer"

    def __init__(self, length: int) -> None:
        self._length = length

    def reads(self, start: int, stop: int) -> range:
        return range(start - start % self._length, stop)


class Recurrent(Layer):
    """A block is one slot. It reads the state before the step, and saves one after the last token
    and after each draft. Any other position that has a slot is a checkpoint."""

    name, words = "state", "the recurrent layer"
    reads_first = True

    def reads(self, start: int, stop: int) -> range:
        return range(max(0, start - 1), start)

    def first_kept(self, start: int, drafts: int) -> int:
        return drafts - 1


class Drafter(Layer):
    """It keeps a position for each of the model's, and then those of its guesses."""

    name, words = "drafter", "the drafter's layer"
    sees_the_next_token = True

    def reads_to_draft(self, kept: int, guesses: int) -> range:
        return range(kept)


class WindowDrafter(Drafter):
    """It reads only to draft, so what is behind its window by then needs no slot."""

    sees_the_next_token = False

    def __init__(self, width: int) -> None:
        self._width = width

    def reads_to_draft(self, kept: int, guesses: int) -> range:
        return range(max(0, kept + 1 - self._width), kept if guesses else 0)

    def first_kept(self, start: int, drafts: int) -> int:
        return drafts


DRAFTER = Drafter()


def drafter_of(setup: Setup) -> Drafter:
    return WindowDrafter(setup.drafter_window) if setup.drafter_window else DRAFTER


def layers_of(setup: Setup) -> list[Layer]:
    """The model's own, without the drafter's."""
    layers = [
        (setup.state, Recurrent()),
        (setup.window, Window(setup.window)),
        (setup.local_chunk, LocalChunks(setup.local_chunk)),
    ]
    found = [layer for is_wanted, layer in layers if is_wanted]
    return [*found, Layer()] if setup.full_attention or not found else found
