"""For each finding, a script that repeats it and a bug report that is ready to send."""
