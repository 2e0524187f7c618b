"""What a schedule did, step by step, in words. It is kept as data until a failure needs it."""

from __future__ import annotations

from collections.abc import Sequence

from ..contract.oracle import OracleModel, Slots, Work

_LONGEST = 40

Part = str | Work


class Story:
    def __init__(self, model: OracleModel, block_size: int) -> None:
        self._model, self._block_size = model, block_size
        self._lines: list[tuple[str, Sequence[Part]]] = []

    def tell(self, opening: str, parts: Sequence[Part] = ()) -> None:
        if len(self._lines) <= _LONGEST:
            self._lines.append((opening, parts) if len(self._lines) < _LONGEST else ("...", ()))

    def lines(self) -> list[str]:
        return [opening + "; ".join(map(self._words, parts)) for opening, parts in self._lines]

    def _words(self, part: Part) -> str:
        if isinstance(part, str):
            return part
        who = f"{part.ask.name}.{part.index}" if part.ask.n > 1 else part.ask.name
        start, stop = part.start, len(part.token_ids)
        places = [f"in blocks {self._blocks('full', part.slots[:stop])}"] if part.slots else []
        for name, slots in part.layer_slots.items():
            if name == "state":
                source = f"from block {slots[start - 1]} " if start else ""
                targets = [each for each in slots[start:] if each is not None]
                places.append(f"with its state {source}into blocks {targets}")
            else:
                places.append(f"in {name} blocks {self._blocks(name, slots[:stop])}")
        return f"{who} computes {start}..{stop - 1} {', '.join(places)}"

    def _blocks(self, layer: str, slots: Slots) -> str:
        size = self._model.block_sizes.get(layer, self._block_size)
        return f"[{', '.join('-' if it is None else str(it // size) for it in slots[::size])}]"
