"""Reads a SentencePiece model."""

from __future__ import annotations

import re

from ..errors import GuardsError
from .tokens import Tokens, through_library
from .vocabulary import Vocabulary

# The format has no magic number. It opens with a piece: its text, then a score or a type.
OPENING = re.compile(rb"\n.\n.{2,128}?[\x15\x18]", re.DOTALL)


def read_model(data: bytes, rows: int | None) -> Tokens:
    with through_library("SentencePiece model"):
        from sentencepiece import SentencePieceProcessor
        from sentencepiece.sentencepiece_model_pb2 import ModelProto

        # One that is cut between two pieces would load as a smaller model.
        if not any(map(ModelProto.FromString(data).HasField, ("trainer_spec", "normalizer_spec"))):
            raise GuardsError("the SentencePiece model is truncated: it ends among its pieces")
        model = SentencePieceProcessor(model_proto=data)
        ids = range(model.get_piece_size())
        pieces = {model.id_to_piece(each): each for each in ids}
    special = [each for each in ids if model.is_control(each) or model.is_unknown(each)]
    return Tokens(Vocabulary(ids, special, rows=rows), lambda: pieces, "SentencePiece model")
