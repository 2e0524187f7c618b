"""Faults for the guard `sampling`, planted in the reference engine."""
