"""The `transfers` guard: cached state that is offloaded, loaded or handed on changes no reply."""

from . import offloading
from .common import suite

__all__ = ["offloading", "suite"]
