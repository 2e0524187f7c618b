"""Writes the reply of each API, whole and as events."""
