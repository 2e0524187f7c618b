"""Groups the failures of a run into findings, and puts them into words."""
