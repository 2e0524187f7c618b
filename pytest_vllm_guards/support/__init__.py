"""Files, text and secrets: what every other part needs."""
