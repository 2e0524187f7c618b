"""From a failure to its cause, and to the check that is to blame."""
