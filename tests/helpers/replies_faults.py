"""Faults for the guard `replies`, planted in the reference engine."""
