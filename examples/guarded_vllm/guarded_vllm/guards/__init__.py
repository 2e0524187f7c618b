"""One guard to a file, each with an `install`."""
