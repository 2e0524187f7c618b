"""The guards of the profile `core`, one in each file."""
