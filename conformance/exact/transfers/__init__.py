"""The `transfers` guard: cached state that is offloaded, loaded or handed on changes no reply."""

from . import handover, offloading, own
from .common import suite

__all__ = ["handover", "offloading", "own", "suite"]
