"""Faults for the guard `text`, planted in the reference engine."""
