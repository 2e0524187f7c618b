"""Habits of the mock server that several files of tests share. Each has a name in `named`."""

import collections
import os
import threading
import time

from mock_server.habit import Habit
from mock_server.replies import GENERATING
from mock_server.server import OFFSET

KEY = "sk-a-long-and-secret-key"


def has_a_bad_offset(body):
    return type(body.get(OFFSET)) is int and body[OFFSET] < 0


class Misanswers(Habit):
    """Some requests for a model are answered by `action`, a method of the exchange."""

    action, when = "errs", ""

    def on_request(self, exchange, body):
        if exchange.route in (None, "tokenize", "detokenize"):
            return self.action == "redirects" and self.when == "all" and not exchange.redirects()
        is_picked = {
            "": has_a_bad_offset(body),
            "all": True,
            "on-token-ids": isinstance(body.get("prompt"), list),
            "all-but-the-canary": body.get("prompt") != "hello",
        }[self.when]
        return is_picked and not getattr(exchange, self.action)()


class DripsItsModels(Habit):
    def on_request(self, exchange, body):
        return body is None and not exchange.drips()


class WantsAKey(Habit):
    """It also prints the key, and repeats it in an error."""

    def on_request(self, exchange, body):
        given = exchange.headers["Authorization"]
        if body is None and given != f"Bearer {KEY}":
            return not exchange.refuse(401, "no key")
        if body and has_a_bad_offset(body):
            print("the key is", KEY, flush=True)
            return not exchange.refuse(500, f"{'.' * 1990} {given}")
        return False


class RateLimit(Habit):
    """It serves `rate` requests a second, on all routes."""

    status, rate = 429, 50

    def __init__(self, **settings):
        super().__init__(**settings)
        self.arrivals = collections.Counter()

    def on_request(self, exchange, body):
        with exchange.server.turn:
            self.arrivals[second := int(time.monotonic())] += 1
            is_over = self.arrivals[second] > self.rate
        error = {"error": {"message": "too many requests"}}
        return is_over and not exchange.answer(self.status, error, **{"Retry-After": 1})


class TokensOnly(Habit):
    def on_request(self, exchange, body):
        is_text = exchange.route in GENERATING and not isinstance(body.get("prompt"), list)
        return is_text and not exchange.refuse(400, "there is no tokenizer")


class IgnoresEverything(Habit):
    def on_request(self, exchange, body):
        if exchange.route == "completions":
            for name in set(body) - {"model", "stream", "return_token_ids"}:
                del body[name]
            body["prompt"] = "hello"


class Asserts(Habit):
    """Its check of the offset is gone under `python -O`."""

    def on_request(self, exchange, body):
        if body and not __debug__:
            body.pop(OFFSET, None)


class TrustsJson(Habit):
    def on_request(self, exchange, body):
        is_odd = body and (None in body.values() or body.get("nested") == 1)
        return is_odd and not exchange.errs()


class Overflows(Habit):
    def on_request(self, exchange, body):
        return (body or {}).get("boost", 0) >= 2**63 and not exchange.errs()


class Crawls(Habit):
    """It takes any length of output, and never ends a long one."""

    def __init__(self, **settings):
        super().__init__(**settings)
        self.cancelled = threading.Event()

    def on_request(self, exchange, body):
        length, closing = (body or {}).get("max_tokens", 0), exchange.server.closing
        if length <= 1000:
            return False
        if length > 2**32:
            closing.wait()
        exchange.begin_stream()
        try:
            while not closing.wait(0.05):
                exchange.send_event({"choices": [{"text": "a"}]})
        except OSError:
            self.cancelled.set()
        return True


class TextOnly(Habit):
    routes, takes_media = ("completions", "chat"), False


class ErrsAtOtherRoutes(TextOnly):
    def on_request(self, exchange, body):
        return body is not None and exchange.route not in self.routes and not exchange.errs()


class DiesOfDepth(TextOnly):
    def on_request(self, exchange, body):
        if b"[" * 10_000 in exchange.data:
            os.abort()


class TokenizesInItsLoop(TextOnly):
    def on_request(self, exchange, body):
        with exchange.server.turn:
            time.sleep(len(exchange.data) / 2**21)


_NAMED = {
    "": Habit,
    "asserts": Asserts,
    "chat-only": lambda: Habit(routes=["chat", "tokenize", "detokenize"]),
    "clamps-the-bias": lambda: Habit(largest_bias=100),
    "crawls": Crawls,
    "dies-of-depth": DiesOfDepth,
    "drips-its-models": DripsItsModels,
    "errs-at-other-routes": ErrsAtOtherRoutes,
    "ignores-everything": IgnoresEverything,
    "one-at-a-time": lambda: Habit(seats=1, token_seconds=0.003),
    "overflows": Overflows,
    "rate-limit-429": RateLimit,
    "rate-limit-503": lambda: RateLimit(status=503),
    "routes": lambda: Habit(routing=True, reports_cached_tokens=False),  # As it was recorded.
    "sglang": lambda: Habit(dialect="sglang", routing=True),
    "side-by-side": lambda: Habit(token_seconds=0.003),
    "text-only": TextOnly,
    "tokenizes-in-its-loop": TokenizesInItsLoop,
    "tokens-only": TokensOnly,
    "trusts-json": TrustsJson,
    "wants-a-key": WantsAKey,
}


def named(name):
    """Any other name is of `Misanswers`, such as "errs", "hangs-all" or "dies-on-token-ids"."""
    if name in _NAMED:
        return _NAMED[name]()
    action, _, when = name.partition("-")
    return Misanswers(action=action, when=when)
