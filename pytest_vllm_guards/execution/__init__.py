"""Plays checks on engines, confirms their failures, and decides who is to blame."""
