"""Faults for the guard `calls`, planted in the reference engine."""
