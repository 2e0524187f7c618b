"""The reference engine's OpenAI-style API. Each part turns what it cannot take into a refusal.

reader (bodies) -> routes -> renderer (conversations, media) -> the engine -> parser
"""
