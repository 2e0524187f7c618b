"""What any engine needs to run with no weights. It imports only the standard library."""
