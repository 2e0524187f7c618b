"""The guards that the profile `hardened` adds, one in each file."""
