"""Faults for the guard `streams`, planted in the reference engine."""
