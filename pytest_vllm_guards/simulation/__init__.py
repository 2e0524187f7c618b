"""Schedules on a stepped engine: how they are drawn and played, and what must hold of them."""
