"""Plays scenarios, judges their traces, and searches and shrinks."""
