"""Tensors as `torch.save` writes them, without torch: a zip of a pickle and its storages."""

from __future__ import annotations

import dataclasses
import io
import math
import pickle
import zipfile
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pytest_vllm_guards.checks.judgement import Judgement
from pytest_vllm_guards.checks.plans import Attempt, Plan
from pytest_vllm_guards.checks.scenario import Scenario, Send, Words
from pytest_vllm_guards.contract import Request, Unsupported

from .entries import MOST_BYTES
from .live import Procedure
from .subject import Subject

Maker = Callable[[Subject], bytes]
_STORAGES = {"f4": "Float", "f2": "Half", "f8": "Double", "i8": "Long", "?": "Bool"}
_USUAL_WIDTH = 64
_OTHER_WIDTHS = (
    *(4096, 2048, 1024, 5120, 8192, 3072, 3584, 2560, 1536, 896, 768, 7168, 6144, 5376, 4608),
    *(3840, 2880, 2304, 1280, 1152, 960, 640, 576, 512, 256, 128, 32, 16, 8),
)


def width_of(engine: Subject) -> int:
    return engine.described.embedding_width or _USUAL_WIDTH


def of_the_right_width(
    engine: Subject, legal: Callable[[Subject], Request], plan: Callable[[Subject], Plan]
) -> Plan:
    """No route tells a model's width, so `legal` is tried with the common ones, once a run."""

    def having(width: int) -> Subject:
        return Subject(dataclasses.replace(engine.described, embedding_width=width))

    def run(attempt: Attempt) -> Judgement:
        route = legal(engine).route
        if (note := f"width of tensors on {route}") not in attempt.notes:
            attempt.notes[note] = _USUAL_WIDTH
            for width in (_USUAL_WIDTH, *_OTHER_WIDTHS):
                about = {"tensor": Words("a tensor that may be of another width than the model")}
                tried = Send(legal(having(width)), "either", about=about)
                if (found := attempt(Scenario([engine.plain(), tried]))).status == "failed":
                    return found
                if tried in found.answers and found.answers[tried].is_served:
                    attempt.notes[note] = width
                    break
        return plan(having(attempt.notes[note])).run(attempt)

    return plan(engine) if engine.described.embedding_width else Procedure(run)


def tensor(
    shape: Callable[[Subject, int], Sequence[int]], kind: str = "f4", fill: Any = 0
) -> Maker:
    """`shape` is given the engine and the width of its embeddings."""

    def made(engine: Subject) -> bytes:
        sides = shape(engine, width_of(engine))
        if math.prod(sides) * np.dtype(kind).itemsize > MOST_BYTES:
            raise Unsupported(f"the kit makes no tensor of more than {MOST_BYTES >> 20} MiB")
        values = np.full(sides, fill, kind)
        return _saved(_dense(0, values.shape, kind), values)

    return made


def rows(count: int = 4, kind: str = "f4", fill: Any = 0) -> Maker:
    return tensor(lambda _, width: (count, width), kind, fill)


def _sparse(row: int) -> Maker:
    """With one value, in this row of four."""

    def made(engine: Subject) -> bytes:
        size = _call("torch", "Size", _value((4, width_of(engine))))
        parts = _tuple(_dense(0, (2, 1), "i8"), _dense(1, (1,), "f4"), size, _value(False))
        layout = _call("torch.serialization", "_get_layout", _value("torch.sparse_coo"))
        whole = _call("torch._utils", "_rebuild_sparse_tensor", layout, parts)
        return _saved(whole, np.array([row, 0], "i8"), np.ones(1, "f4"))

    return made


def _value(value: Any) -> bytes:
    return pickle.dumps(value, 2)[2:-1]


def _tuple(*items: bytes) -> bytes:
    return pickle.MARK + b"".join(items) + pickle.TUPLE


def _name(module: str, name: str) -> bytes:
    return pickle.GLOBAL + f"{module}\n{name}\n".encode()


def _call(module: str, name: str, *arguments: bytes) -> bytes:
    return _name(module, name) + _tuple(*arguments) + pickle.REDUCE


def _dense(number: int, shape: Sequence[int], kind: str) -> bytes:
    stored = _name("torch", f"{_STORAGES[kind]}Storage")
    storage = _tuple(
        _value("storage"), stored, *map(_value, (str(number), "cpu", math.prod(shape)))
    )
    strides = tuple(math.prod(shape[n + 1 :]) for n in range(len(shape)))
    view = map(_value, (0, tuple(shape), strides, False))
    hooks = _call("collections", "OrderedDict")
    return _call("torch._utils", "_rebuild_tensor_v2", storage + pickle.BINPERSID, *view, hooks)


def _saved(pickled: bytes, *storages: Any) -> bytes:
    files = {"data.pkl": pickle.PROTO + b"\2" + pickled + pickle.STOP, "version": b"3\n"}
    files |= {f"data/{number}": each.tobytes() for number, each in enumerate(storages)}
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(f"archive/{name}"), content)
    return file.getvalue()


TENSORS: dict[str, dict[str, Maker]] = {
    "shape": {
        "scalar": tensor(lambda _, width: ()),
        "vector": tensor(lambda _, width: (width,)),
        "no-rows": rows(0),
        "one-row": rows(1),
        "five-rows": rows(5),
        "no-columns": tensor(lambda _, width: (4, 0)),
        "narrow": tensor(lambda _, width: (4, width - 1)),
        "wide": tensor(lambda _, width: (4, width + 1)),
        "batch-of-one": tensor(lambda _, width: (1, 4, width)),
        "batch-of-two": tensor(lambda _, width: (2, 4, width)),
        "four-axes": tensor(lambda _, width: (1, 1, 4, width)),
    },
    "type": {name.lower(): rows(kind=kind) for kind, name in _STORAGES.items() if kind != "f4"},
    "value": {"nan": rows(fill=math.nan), "inf": rows(fill=math.inf)},
    "file": {
        "empty": lambda _: b"",
        "cut": lambda engine: rows()(engine)[:-40],
        "no-tensor": lambda _: _saved(_value({"a": 1})),
        "no-storage": lambda engine: _saved(_dense(0, (4, width_of(engine)), "f4")),
        "short-storage": lambda it: _saved(_dense(0, (4, width_of(it)), "f4"), np.zeros(1, "f4")),
        "sparse": _sparse(3),
        "sparse-outside": _sparse(2**31),
    },
}
