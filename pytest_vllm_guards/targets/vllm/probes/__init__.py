"""What steers and watches the engine from inside its own processes."""
