"""From an inline image, sound or tensor to its features, which here are token IDs."""

from __future__ import annotations

import base64
import contextlib
import io
import pickle
import re
import wave
import zipfile
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import numpy.typing as npt

from ....contract import Rejected
from ..parameters import require
from .conversations import ImageEmbeds, ImageUrl, InputAudio, InputImage, Medium

if TYPE_CHECKING:
    from PIL.Image import Image

Values = npt.NDArray[Any]
WIDTH = 8
"""Of an embedding."""
_MOST_PIXELS, _LEVELS, _FRAMES_A_FEATURE = 2**20, 64, 4000


@contextlib.contextmanager
def refusing(what: str) -> Iterator[None]:
    """A library that reads a client's data may raise anything."""
    try:
        yield
    except Rejected:
        raise
    except Exception as error:
        raise Rejected(f"{what} cannot be read: {error!r}", parameter=what) from None


class Media:
    def features(self, part: Medium) -> list[int]:
        if isinstance(part, InputAudio):
            return self.levels(self.frames(self.sound(part.input_audio.data)))
        if isinstance(part, ImageEmbeds):
            return self.embedded(part.image_embeds)
        if isinstance(part, ImageUrl):
            data = self.inline(part.image_url.url)
        else:
            data = self.inline(part.image_url) if isinstance(part, InputImage) else part.source.data
        return self.levels(self.patches(self.image(data)))

    def embedded(self, data: str) -> list[int]:
        tensor = self.tensor(data)
        self.check_tensor(tensor)
        return self.levels(tensor)

    def levels(self, rows: Values) -> list[int]:
        return [int(each) % _LEVELS for each in rows.mean(axis=1, dtype=float)]

    def inline(self, url: str) -> str:
        """The engine fetches nothing."""
        if not (start := re.match(r"data:image/\w+;base64,", url)):
            raise Rejected("an image comes as a data URL, in base64", parameter="image")
        return url[start.end() :]

    def image(self, data: str) -> Image:
        import PIL.Image  # Not at the top: most starts of the engine see no image.

        with refusing("image"):
            image = PIL.Image.open(_file(data), formats=["PNG", "JPEG", "GIF"])
            require(image.width * image.height <= _MOST_PIXELS, "image", "has too many pixels")
            return image.convert("L")

    def patches(self, image: Image) -> Values:
        """Four, whatever its size."""
        return np.asarray(image.resize((4, 4))).reshape(4, -1)

    def sound(self, data: str) -> Values:
        with refusing("sound"), wave.open(_file(data)) as sound:
            require(sound.getsampwidth() == 2, "sound", "has samples of 16 bits")
            return np.frombuffer(sound.readframes(sound.getnframes()), "<i2")

    def frames(self, samples: Values) -> Values:
        require(samples.size, "sound", "has samples")
        return np.pad(samples, (0, -samples.size % _FRAMES_A_FEATURE)).reshape(
            -1, _FRAMES_A_FEATURE
        )

    def tensor(self, data: str) -> Values:
        with refusing("tensor"), zipfile.ZipFile(_file(data)) as archive:
            tensor = _TensorFile(archive).load()
        if not isinstance(tensor, np.ndarray):
            raise Rejected("the file holds no tensor", parameter="tensor")
        return tensor

    def check_tensor(self, tensor: Values) -> None:
        require(tensor.size and tensor.shape[1:] == (WIDTH,), "tensor", f"has rows of {WIDTH}")
        require(np.isfinite(tensor).all(), "tensor", "is finite")


class _TensorFile(pickle.Unpickler):
    """Reads a dense tensor that `torch.save` wrote. No name in the file is ever imported."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._files = {
            each.partition("/")[2]: zipfile.Path(archive, each) for each in archive.namelist()
        }
        super().__init__(io.BytesIO(self._files["data.pkl"].read_bytes()))

    def find_class(self, module: str, name: str) -> Any:
        return {
            "torch._utils._rebuild_tensor_v2": lambda values, _, shape, *__: values.reshape(shape),
            "collections.OrderedDict": dict,
            "torch.FloatStorage": "<f4",
            "torch.HalfStorage": "<f2",
        }[f"{module}.{name}"]

    def persistent_load(self, storage: Any) -> Values:
        _, kind, key, *_ = storage
        return np.frombuffer(self._files[f"data/{key}"].read_bytes(), kind)


def _file(data: str) -> io.BytesIO:
    return io.BytesIO(base64.b64decode(data, validate=True))
