"""How each route that generates spells its reply: whole, or as the events of a stream."""

import base64
import io
import itertools
import time
import uuid

import numpy as np


class Completions:
    objects = ("text_completion", "text_completion")
    """Of a whole reply, and of a chunk."""

    def __init__(self, exchange, jobs):
        self.body, self.habit, self.jobs = exchange.body, exchange.habit, jobs
        self.engine, self.model = exchange.server.engine, exchange.server.model
        firsts = jobs[:: jobs[0].request.n]
        self.prompt_tokens = sum(len(each.prompt) for each in firsts)
        self.named = {"id": uuid.uuid4().hex, "model": jobs[0].adapter or "m"}
        self.created, self.offsets = int(time.time()), [0] * len(jobs)

    @property
    def output_tokens(self):
        return sum(len(each.output) for each in self.jobs)

    @property
    def head(self):
        kind = self.objects[bool(self.body.get("stream"))]
        return {**self.named, "object": kind, "created": self.created}

    def whole(self):
        choices = [self.choice(each, each.text, len(each.output)) for each in self.jobs]
        rows = self.rows()
        if rows is not None and self.habit.dialect == "vllm":
            np.save(file := io.BytesIO(), rows.reshape(-1, 1, 1))
            choices[0]["routed_experts"] = base64.b64encode(file.getvalue()).decode()
        return {**self.head, "choices": choices, **self.totals()}

    def opening(self):
        return []

    def event(self, job):
        return {**self.head, "choices": [self.choice(job, job.news(), 1)]}

    def closing(self):
        totals = self.totals()
        if not (self.body.get("stream_options") or {}).get("include_usage"):
            del totals["usage"]
        last = [{**self.head, "choices": [], **totals}] if any(totals.values()) else []
        return [*last, "[DONE]"]

    def choice(self, job, text, count):
        """With the last `count` tokens of the job."""
        choice = {"index": job.index, "finish_reason": job.finish_reason}
        is_first = count == len(job.output)
        echoes = job.options["echo"] and is_first and type(self) is Completions
        echoed = self.engine.tokenizer.decode(job.prompt) if echoes else ""
        choice |= self.said(echoed + text, is_first)
        if self.body.get("return_token_ids"):
            choice["token_ids"] = job.output[-count:]
        if (most := job.options["logprobs"]) is not None:
            scored = self.model.prompt_scored(job, most) if echoes else []
            choice["logprobs"] = self.logprobs(job, [*scored, *job.scored[-count:]])
        if (most := job.options["prompt_logprobs"]) is not None and is_first:
            choice["prompt_logprobs"] = list(map(_by_id, self.model.prompt_scored(job, most)))
        return choice

    def said(self, text, is_first):
        return {"text": text}

    def logprobs(self, job, scored):
        def alternatives(each):
            pairs = (*each.top, (each.token, each.logprob))
            return None if each.logprob is None else {self.spelt(it): own for it, own in pairs}

        tokens = [self.spelt(each.token) for each in scored]
        *offsets, end = itertools.accumulate(map(len, tokens), initial=self.offsets[job.index])
        self.offsets[job.index] = end
        return {
            "tokens": tokens,
            "token_logprobs": [each.logprob for each in scored],
            "top_logprobs": list(map(alternatives, scored)),
            "text_offset": offsets,
        }

    def spelt(self, token):
        return self.engine.tokenizer.bytes_of(token).decode(errors="replace")

    def rows(self):
        rows = self.engine.scheduler.routing(self.jobs[0]) if self.habit.routing else None
        return None if rows is None else np.array(rows, np.int32)

    def totals(self):
        usage = {"prompt_tokens": self.prompt_tokens, "completion_tokens": self.output_tokens}
        usage["total_tokens"] = sum(usage.values())
        if self.habit.reports_cached_tokens:
            usage["prompt_tokens_details"] = {"cached_tokens": self.jobs[0].cached_tokens}
        if self.habit.dialect != "sglang":
            return {"usage": usage}
        extra, rows = {}, self.rows()
        if "return_routed_experts" in self.body and rows is not None and rows.size:
            extra["routed_experts"] = base64.b64encode(rows.tobytes()).decode()
        if "return_output_ids_in_sglext" in self.body:
            extra["output_ids"] = [each.output for each in self.jobs]
        return {"usage": usage, "sglext": extra or None}


class Chat(Completions):
    objects = ("chat.completion", "chat.completion.chunk")

    def said(self, text, is_first):
        role = {"role": "assistant"} if is_first else {}
        return {"delta" if self.body.get("stream") else "message": {**role, "content": text}}

    def logprobs(self, job, scored):
        def entry(token, logprob):
            data = list(self.engine.tokenizer.bytes_of(token))
            return {"token": self.spelt(token), "logprob": logprob, "bytes": data}

        entries = [
            {**entry(it.token, it.logprob), "top_logprobs": [entry(*pair) for pair in it.top]}
            for it in scored
        ]
        return {"content": entries}


class Responses(Completions):
    def __init__(self, exchange, jobs):
        super().__init__(exchange, jobs)
        self.numbers, self.item_id = itertools.count(), f"msg_{uuid.uuid4().hex}"

    @property
    def head(self):
        defaults = {"tools": [], "tool_choice": "auto", "parallel_tool_calls": True}
        defaults |= dict.fromkeys(("instructions", "max_output_tokens", "temperature", "top_p"))
        settings = {name: self.body.get(name, each) for name, each in defaults.items()}
        return {**self.named, "object": "response", "created_at": self.created, **settings}

    def whole(self):
        job = self.jobs[0]
        usage = {"input_tokens": self.prompt_tokens, "output_tokens": len(job.output)}
        usage["total_tokens"] = sum(usage.values())
        if self.habit.reports_cached_tokens:
            usage["input_tokens_details"] = {"cached_tokens": job.cached_tokens}
        is_cut = job.finish_reason == "length"
        status = "incomplete" if is_cut else "completed"
        return {
            **self.head,
            "status": status,
            "incomplete_details": {"reason": "max_output_tokens"} if is_cut else None,
            "output": [self.item(status, [self.part(job.text)])],
            "usage": usage,
        }

    def opening(self):
        return [
            self.of("created", response={**self.head, "status": "in_progress", "output": []}),
            self.of("output_item.added", output_index=0, item=self.item("in_progress", [])),
            self.in_the_item("content_part.added", part=self.part("")),
        ]

    def event(self, job):
        return self.in_the_item("output_text.delta", delta=job.news(), logprobs=[])

    def closing(self):
        whole, text = self.whole(), self.jobs[0].text
        return [
            self.in_the_item("output_text.done", text=text, logprobs=[]),
            self.in_the_item("content_part.done", part=self.part(text)),
            self.of("output_item.done", output_index=0, item=self.whole()["output"][0]),
            self.of(whole["status"], response=whole),
        ]

    def part(self, text):
        return {"type": "output_text", "text": text, "annotations": []}

    def item(self, status, parts):
        message = {"id": self.item_id, "type": "message", "role": "assistant"}
        return {**message, "status": status, "content": parts}

    def of(self, kind, **fields):
        return {"type": f"response.{kind}", "sequence_number": next(self.numbers), **fields}

    def in_the_item(self, kind, **fields):
        return self.of(kind, item_id=self.item_id, output_index=0, content_index=0, **fields)


class Messages(Completions):
    @property
    def head(self):
        return {**self.named, "type": "message", "role": "assistant"}

    def whole(self):
        job = self.jobs[0]
        usage = {"input_tokens": self.prompt_tokens, "output_tokens": len(job.output)}
        if self.habit.reports_cached_tokens:  # This API counts them apart.
            usage["input_tokens"] -= job.cached_tokens
            usage["cache_read_input_tokens"] = job.cached_tokens
        reason = {"length": "max_tokens", "stop": "end_turn"}.get(job.finish_reason)
        return {
            **self.head,
            "content": [{"type": "text", "text": job.text}],
            "stop_reason": "stop_sequence" if job.stopped_at else reason,
            "stop_sequence": job.stopped_at,
            "usage": usage,
        }

    def opening(self):
        usage = {"input_tokens": self.prompt_tokens, "output_tokens": 0}
        block = {"type": "text", "text": ""}
        return [
            {"type": "message_start", "message": {**self.head, "content": [], "usage": usage}},
            {"type": "content_block_start", "index": 0, "content_block": block},
        ]

    def event(self, job):
        delta = {"type": "text_delta", "text": job.news()}
        return {"type": "content_block_delta", "index": 0, "delta": delta}

    def closing(self):
        whole = self.whole()
        delta = {name: whole[name] for name in ("stop_reason", "stop_sequence")}
        return [
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": delta, "usage": whole["usage"]},
            {"type": "message_stop"},
        ]


def _by_id(scored):
    pairs = (*scored.top, (scored.token, scored.logprob))
    return None if scored.logprob is None else {str(it): {"logprob": own} for it, own in pairs}


GENERATING = {
    "completions": Completions,
    "chat": Chat,
    "responses": Responses,
    "messages": Messages,
}
