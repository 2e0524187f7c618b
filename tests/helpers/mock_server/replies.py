"""How each route that generates spells its reply: whole, or as the events of a stream."""

import base64
import io

import numpy as np


class Completions:
    def __init__(self, exchange, jobs):
        self.body, self.habit, self.jobs = exchange.body, exchange.habit, jobs
        self.engine = exchange.server.engine
        firsts = jobs[:: jobs[0].request.n]
        self.prompt_tokens = sum(len(each.prompt) for each in firsts)

    @property
    def output_tokens(self):
        return sum(len(each.output) for each in self.jobs)

    def whole(self):
        choices = [self.choice(each, each.text, each.output) for each in self.jobs]
        rows = self.rows()
        if rows is not None and self.habit.dialect == "vllm":
            np.save(file := io.BytesIO(), rows.reshape(-1, 1, 1))
            choices[0]["routed_experts"] = base64.b64encode(file.getvalue()).decode()
        return {"choices": choices, **self.totals()}

    def opening(self):
        return []

    def event(self, job):
        return {"choices": [self.choice(job, job.news(), job.output[-1:])]}

    def closing(self):
        return [{"choices": [], **self.totals()}, "[DONE]"]

    def choice(self, job, text, tokens):
        choice = {"index": job.index, "finish_reason": job.finish_reason}
        is_first = len(tokens) == len(job.output)
        echoed = job.prompt if job.options["echo"] and is_first else []
        choice |= self.said(self.engine.tokenizer.decode(echoed) + text)
        if self.body.get("return_token_ids"):
            choice["token_ids"] = list(tokens)
        if (count := job.options["logprobs"]) is not None:
            choice["logprobs"] = self.logprobs([*echoed, *tokens], count)
        if (count := job.options["prompt_logprobs"]) is not None and is_first:
            top = {str(n): {"logprob": -1.0} for n in range(max(count, 1))}
            choice["prompt_logprobs"] = [None, *(top for _ in job.prompt[1:])]
        return choice

    def said(self, text):
        return {"text": text}

    def logprobs(self, tokens, count):
        top = {self.engine.tokenizer.decode([n]): -1.0 for n in range(count)}
        return {"token_logprobs": [-1.0] * len(tokens), "top_logprobs": [top] * len(tokens)}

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
    def said(self, text):
        place = "delta" if self.body.get("stream") else "message"
        return {place: {"role": "assistant", "content": text}}

    def logprobs(self, tokens, count):
        def entry(token):
            return {"token": self.engine.tokenizer.decode([token]), "logprob": -1.0}

        top = list(map(entry, range(count)))
        return {"content": [{**entry(each), "top_logprobs": top} for each in tokens]}


class Responses(Completions):
    def whole(self):
        job = self.jobs[0]
        text = {"type": "output_text", "text": job.text}
        usage = {"input_tokens": self.prompt_tokens, "output_tokens": len(job.output)}
        if self.habit.reports_cached_tokens:
            usage["input_tokens_details"] = {"cached_tokens": job.cached_tokens}
        is_cut = job.finish_reason == "length"
        return {
            "object": "response",
            "status": "incomplete" if is_cut else "completed",
            "incomplete_details": {"reason": "max_output_tokens"} if is_cut else None,
            "output": [{"type": "message", "role": "assistant", "content": [text]}],
            "usage": usage,
        }

    def opening(self):
        return [{"type": "response.created", "response": {"status": "in_progress", "output": []}}]

    def event(self, job):
        return {"type": "response.output_text.delta", "output_index": 0, "delta": job.news()}

    def closing(self):
        whole = self.whole()
        return [{"type": f"response.{whole['status']}", "response": whole}]


class Messages(Completions):
    def whole(self):
        job = self.jobs[0]
        usage = {"input_tokens": self.prompt_tokens, "output_tokens": len(job.output)}
        if self.habit.reports_cached_tokens:  # This API counts them apart.
            usage["input_tokens"] -= job.cached_tokens
            usage["cache_read_input_tokens"] = job.cached_tokens
        return {
            "type": "message",
            "role": "assistant",
            "content": [{"type": "text", "text": job.text}],
            "stop_reason": {"length": "max_tokens", "stop": "end_turn"}.get(job.finish_reason),
            "usage": usage,
        }

    def opening(self):
        message = {"type": "message", "role": "assistant", "content": []}
        message["usage"] = {"input_tokens": self.prompt_tokens, "output_tokens": 0}
        block = {"type": "text", "text": ""}
        return [
            {"type": "message_start", "message": message},
            {"type": "content_block_start", "index": 0, "content_block": block},
        ]

    def event(self, job):
        delta = {"type": "text_delta", "text": job.news()}
        return {"type": "content_block_delta", "index": 0, "delta": delta}

    def closing(self):
        whole = self.whole()
        delta = {"stop_reason": whole["stop_reason"]}
        return [
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": delta, "usage": whole["usage"]},
            {"type": "message_stop"},
        ]


GENERATING = {
    "completions": Completions,
    "chat": Chat,
    "responses": Responses,
    "messages": Messages,
}
