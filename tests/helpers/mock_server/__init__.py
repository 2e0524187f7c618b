"""The one mock: a sound and deterministic OpenAI-style server, which a `Habit` can make faulty.

server (HTTP) -> reading (the reference engine's checks) -> model (cache, batch, tokens) -> replies

It answers as vLLM does, or as SGLang does: test_recorded_replies.py holds it to their real replies.
Tests start it with the functions of servers.py.
"""
