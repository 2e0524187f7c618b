"""Small images, made when a check needs them."""

from __future__ import annotations

import functools
import io
import struct
import zlib
from collections.abc import Callable
from typing import Any

from PIL import Image

Maker = Callable[[], bytes]


def image(width: int = 64, height: int = 64, mode: str = "RGB", **how: Any) -> Maker:
    @functools.cache
    def made() -> bytes:
        file = io.BytesIO()
        picture = Image.linear_gradient("L").resize((width, height)).convert(mode)
        more = {"append_images": [picture.rotate(90)]} if how.get("save_all") else {}
        picture.save(file, **{"format": "PNG", **how, **more})
        return file.getvalue()

    return made


def _claiming(width: int, height: int) -> Maker:
    """A PNG whose header gives another size than its pixels have."""

    def made() -> bytes:
        whole = image()()
        header = b"IHDR" + struct.pack(">II", width, height) + whole[24:29]
        return whole[:12] + header + struct.pack(">I", zlib.crc32(header)) + whole[33:]

    return made


def _turned(orientation: int) -> Maker:
    exif = Image.Exif()
    exif[0x0112] = orientation
    return image(96, 32, format="JPEG", exif=exif)


# Around the sides of patches and tiles; 1 and 3 can be taken for a count of channels.
_SIDES = [(1, 1), (2, 2), (3, 3), (13, 13), (14, 14), (27, 27), (28, 28), (29, 29), (337, 337)]
_SHAPES = [(1, 64), (3, 64), (27, 64), (200, 500), (10, 2010), (1, 4096)]
IMAGES: dict[str, dict[str, Maker]] = {
    "size": {
        f"{width}x{height}": image(width, height)
        for width, height in (*_SIDES, *_SHAPES, *(each[::-1] for each in _SHAPES), (2048, 2048))
    },
    "mode": {
        **{
            each.replace(";", ""): image(mode=each)
            for each in ("1", "L", "LA", "P", "RGBA", "I;16")
        },
        "transparent": image(mode="P", transparency=0),
        "CMYK": image(mode="CMYK", format="JPEG"),
        "float": image(mode="F", format="TIFF"),
    },
    "format": {
        **{each.lower(): image(format=each) for each in ("JPEG", "GIF", "BMP", "WEBP", "TIFF")},
        "animated": image(format="GIF", save_all=True),
        "turned": _turned(6),
        "turned-nowhere": _turned(9),
        "bad-exif": image(format="JPEG", exif=b"Exif\0\0MM\0*\xff\xff\xff\xff"),
        "svg": lambda: b'<svg width="1" height="1"/>',
    },
    "file": {
        "empty": lambda: b"",
        "header-alone": lambda: image()()[:33],
        "cut": lambda: image()()[:-30],
        "cut-jpeg": lambda: image(format="JPEG")()[:-60],
        "bad-checksum": lambda: image()()[:29] + bytes(4) + image()()[33:],
        "no-width": _claiming(0, 64),
        "more-rows": _claiming(64, 128),
        "billions-of-pixels": _claiming(60_000, 60_000),
        "widest": _claiming(2**31 - 1, 1),
    },
}
