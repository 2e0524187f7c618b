"""The guards that the profile `serving` adds: what any client can do, at any moment."""
