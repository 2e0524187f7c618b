"""The kinds, edges, tables and rules that the guards draw on."""
