"""A pytest plugin and conformance kit for LLM inference engines.

This module is imported by every pytest run and in every engine's process, so it imports nothing.
The public interface is listed in docs/targets.md and docs/options.md.
"""

__version__ = "0.4.0"
