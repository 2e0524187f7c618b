"""Short sounds, made when a check needs them."""

from __future__ import annotations

import io
import struct
import wave
from collections.abc import Callable

Maker = Callable[[], bytes]


def sound(frames: int = 8000, rate: int = 16_000, channels: int = 1, width: int = 2) -> Maker:
    def made() -> bytes:
        file, size = io.BytesIO(), frames * channels * width
        with wave.open(file, "wb") as written:
            written.setparams((channels, width, rate, frames, "NONE", ""))
            written.writeframes((bytes(range(64)) * (size // 64 + 1))[:size])
        return file.getvalue()

    return made


def _claiming(place: int, layout: str, *values: int) -> Maker:
    """With a header that `wave` would refuse to write."""

    def made() -> bytes:
        whole = bytearray(sound()())
        struct.pack_into(layout, whole, place, *values)
        return bytes(whole)

    return made


def _not_a_number() -> bytes:
    header = bytearray(sound(width=4)()[:44])
    header[20] = 3  # The samples are floats.
    return bytes(header) + struct.pack("<f", float("nan")) * 8000


SOUNDS: dict[str, dict[str, Maker]] = {
    # Around a hop and a window of a spectrogram, and the 30 s that many encoders take.
    "frames": {str(each): sound(each) for each in (0, 1, 159, 160, 399, 400, 480_000, 480_001)},
    "rate": {str(each): sound(100, each) for each in (1, 8000, 44_100, 384_000)},
    "channels": {str(each): sound(channels=each) for each in (2, 6)},
    "bits": {str(8 * each): sound(width=each) for each in (1, 3, 4)},
    "file": {
        "empty": lambda: b"",
        "cut": lambda: sound()()[:1001],
        "cut-header": lambda: sound()()[:20],
        "no-channels": _claiming(22, "<H", 0),
        "no-rate": _claiming(24, "<I", 0),
        "endless": _claiming(40, "<I", 2**32 - 1),
        "nan": _not_a_number,
    },
}
