"""Faults for the guard `replies`, planted in the reference engine."""

import json

import msgspec
import numpy as np
from faults import fault

from pytest_vllm_guards.targets.reference.api.conversations import Text


def changes_the_reply(caught_by, part, rule):
    """The function gets the sound reply and the request's body, and changes the first."""

    def plant(change):
        def whole(sound, self, body, outputs):
            reply = sound(body, outputs)
            change(reply, body)
            return reply

        whole.__name__ = change.__name__
        return fault(caught_by, part, "whole", f"accepted: {rule}")(whole)

    return plant


@changes_the_reply("REP-1.types.chat.plain", "chats", "has_the_clients_types")
def has_a_finish_reason_of_its_own(reply, body):
    reply["choices"][0]["finish_reason"] = "max_tokens"


@changes_the_reply("REP-1.types.completions.logprobs-1", "completions", "is_sound_json")
def writes_minus_infinity(reply, body):
    reply["choices"][0]["logprobs"]["top_logprobs"][0]["z"] = -float("inf")


@changes_the_reply("REP-2.completions.batch+n", "completions", "has_each_choice")
def numbers_the_choices_of_each_prompt_from_zero(reply, body):
    for choice in reply["choices"]:
        choice["index"] %= body.n


@fault("REP-2.order.batch", "routes", "prompts", "accepted: has_the_texts_of")
def sorts_a_batch_by_length(sound, self, given):
    return sorted(sound(given), key=len)


@changes_the_reply("REP-3.limit.chat.plain", "chats", "ends_because")
def says_stop_at_the_limit(reply, body):
    reply["choices"][0]["finish_reason"] = "stop"


@changes_the_reply("REP-3.cut.responses", "responses", "is_cut_short")
def calls_every_response_completed(reply, body):
    reply.update(status="completed", incomplete_details=None)


@changes_the_reply("REP-3.said.messages.stop", "messages", "ends_because")
def takes_a_stop_sequence_for_the_end_of_a_turn(reply, body):
    if reply["stop_sequence"]:
        reply.update(stop_reason="end_turn", stop_sequence=None)


@changes_the_reply("REP-3.all.why.messages", "messages", "says_why_it_ended")
def gives_no_stop_reason(reply, body):
    reply["stop_reason"] = None


@fault("REP-4.n.chat", "chats", "counts", "accepted: has_the_prompt_count_of")
def bills_the_prompt_for_each_choice(sound, self, body, outputs):
    prompt, made = sound(body, outputs)
    return prompt * len(outputs), made


@fault("REP-4.output.chat.n", "chats", "counts", "accepted: usage_counts_the_output")
def bills_only_the_first_choice(sound, self, body, outputs):
    return sound(body, outputs[:1])


@changes_the_reply("REP-4.total.responses.plain", "responses", "usage_adds_up")
def leaves_the_output_out_of_the_total(reply, body):
    reply["usage"]["total_tokens"] = reply["usage"]["input_tokens"]


@changes_the_reply("REP-4.reasoning.responses", "responses", "bills_the_reasoning")
def counts_no_reasoning(reply, body):
    reply["usage"]["output_tokens_details"]["reasoning_tokens"] = 0


@changes_the_reply("REP-5.tokens.chat.logprobs+n", "chats", "scores_each_token")
def scores_only_the_first_choice(reply, body):
    for choice in reply["choices"][1:]:
        choice["logprobs"] = None


@changes_the_reply("REP-5.top.chat.logprobs-3", "chats", "has_each_alternative")
def leaves_out_an_alternative(reply, body):
    for entry in reply["choices"][0]["logprobs"]["content"]:
        del entry["top_logprobs"][-1]


@changes_the_reply("REP-6.id.chat", "chats", "has_new_ids")
def has_one_id_for_all(reply, body):
    reply["id"] = "chatcmpl-1"


@changes_the_reply("REP-6.echo.sampling", "responses", "echoes")
def repeats_the_default_temperature(reply, body):
    reply["temperature"] = 1.0


@changes_the_reply("REP-6.all.time.completions", "completions", "is_dated_in_seconds")
def dates_in_milliseconds(reply, body):
    reply["created"] *= 1000


def changes_the_parts(caught_by, rule):
    def plant(change):
        def said(sound, self, message, media):
            if isinstance(message.content, list):
                message = msgspec.structs.replace(message, content=change(message.content))
            return sound(message, media)

        said.__name__ = change.__name__
        return fault(caught_by, "renderer", "said", f"accepted: {rule}")(said)

    return plant


@changes_the_parts("REP-7.part.responses.answer", "reaches_the_model")
def takes_the_first_part_of_a_message(parts):
    return parts[:1]


@changes_the_parts("REP-7.order.messages.calls", "has_in_order")
def puts_the_texts_first(parts):
    return sorted(parts, key=lambda each: not isinstance(each, Text))


@fault("REP-7.as-chat.messages.system", "routes", "conversation", "accepted: begins_as")
def lets_the_user_say_the_system_prompt(sound, self, body):
    conversation = sound(body)
    if getattr(body, "system", None):
        conversation.messages[0].role = "user"
    return conversation


@fault("REP-7.prefill.messages", "routes", "conversation", "accepted: continues_the_prefill")
def closes_a_prefill(sound, self, body):
    return msgspec.structs.replace(sound(body), continued=False)


@fault("REP-8.count_tokens.tools", "routes", "count_tokens", "accepted: has_the_prompt_count_of")
def counts_no_tools(sound, self, body):
    return sound(msgspec.structs.replace(body, tools=[]))


@fault("REP-8.truncated.chat", "routes", "chat", "accepted: is_cut_to")
def truncates_no_chat(sound, self, body):
    return sound(msgspec.structs.replace(body, truncate_prompt_tokens=None))


@fault("REP-9.batch.embeddings", "routes", "pooled", "accepted: has_the_results_of")
def embeds_the_shortest_first(sound, self, body, prompts, result):
    return sound(body, sorted(prompts, key=len), result)


@fault("REP-9.encoding.embeddings.base64", "results", "vectors", "accepted: has_the_results_of")
def packs_the_rows_in_reverse(sound, self, body, rows):
    return sound(body, rows[::-1] if body.encoding_format == "base64" else rows)


@fault("REP-9.dimensions", "results", "vectors", "accepted: stays_normalised")
def cuts_a_vector_after_normalising_it(sound, self, body, rows):
    reply = sound(msgspec.structs.replace(body, dimensions=None), rows)
    for each in reply["data"]:
        each["embedding"] = each["embedding"][: body.dimensions]
    return reply


@fault("REP-10.top_n", "results", "ranking", "accepted: keeps_the_best")
def cuts_before_it_ranks(sound, self, body, scores):
    return sound(body, scores[: body.top_n])


@fault("REP-10.batch.score", "results", "scores", "accepted: has_the_results_of")
def shares_out_the_scores_of_a_batch(sound, self, scores):
    return sound(scores / np.abs(scores).sum())


@fault("REP-11.messages.wrong-type", "results", "error", "rejected: is_an_error_object")
def has_one_shape_for_every_error(sound, self, refusal, route):
    return sound(refusal, "chat")


@fault("REP-11.chat.too-long", "results", "error", "rejected: has_a_fitting_status")
def refuses_with_the_status_200(sound, self, refusal, route):
    return 200, sound(refusal, route)[1]


@fault("REP-12.chat.too-long", "routes", "refusal", "rejected: holds_nothing_of")
def keeps_the_details_of_earlier_errors(sound, self, error, request):
    self.details = [*getattr(self, "details", ())[-1:], repr(request.params)[:200]]
    error.args = (f"{error}: {self.details}",)
    return sound(error, request)


@fault("REP-13.not-stored", "routes", "responses", "accepted")
def stores_what_it_is_told_not_to(sound, self, body):
    return sound(msgspec.structs.replace(body, store=True))


@fault("REP-13.previous.call", "routes", "conversation", "accepted: reaches_the_model")
def forgets_the_calls_of_a_previous_response(sound, self, body):
    conversation = sound(body)
    conversation.messages = [each for each in conversation.messages if not each.tool_calls]
    return conversation


@fault("REP-14.chat.top_logprobs", "routes", "prepare", "accepted: has_the_choices_of")
def takes_a_null_for_no_logprobs(sound, self, request, data):
    if request.params.get("top_logprobs", 0) is None:
        data = json.dumps({**request.params, "logprobs": False}).encode()
    return sound(request, data)


@changes_the_reply("REP-3.item.responses", "responses", "leaves_its_answer_incomplete")
def calls_every_item_completed(reply, body):
    for item in reply["output"]:
        item["status"] = "completed"


@changes_the_reply("REP-5.with-ids.chat", "chats", "scores_the_tokens_of_its_text")
def names_tokens_by_id_when_ids_are_returned(reply, body):
    if body.return_token_ids and body.logprobs:
        reply["choices"][0]["logprobs"]["content"][0]["token"] = "token_id:65"


@fault(
    "REP-11.type.messages.too-long", "results", "error", "rejected: has_a_type_that_anthropic_lists"
)
def names_an_error_by_its_class(sound, self, refusal, route):
    status, document = sound(refusal, route)
    document["error"]["type"] = "BadRequestError"
    return status, document


@fault("REP-4.pair.score", "results", "head", "accepted: has_the_prompt_count_of")
def bills_a_separator_that_it_never_encoded(sound, self, body, tokens):
    return sound(body, tokens + hasattr(body, "text_1"))


@fault("REP-2.apart.chat.whole", "chats", "whole", "accepted: has_each_choice")
def keeps_only_the_choices_of_the_last_step(sound, self, body, outputs):
    last = max(each.job.steps[-1] for each in outputs)
    return sound(body, [each for each in outputs if each.job.steps[-1] == last])


@changes_the_reply("REP-2.apart.completions.whole", "completions", "each_has_its_own_ending")
def gives_all_choices_one_finish_reason(reply, body):
    for choice in reply["choices"][1:]:
        choice["finish_reason"] = "length"


def changes_the_answers(caught_by):
    def plant(change):
        def decision(sound, self, *arguments):
            reply = sound(*arguments)
            change(reply["answers"])
            return reply

        decision.__name__ = change.__name__
        return fault(caught_by, "results", "decision", "accepted: has_the_answers")(decision)

    return plant


@changes_the_answers("REP-15.decisions.predicate")
def gives_the_probability_of_no(answers):
    answers[0]["probability"] = 1 - answers[0]["probability"]


@changes_the_answers("REP-15.decisions.typed-values")
def writes_each_value_as_text(answers):
    for each in answers[0].get("probabilities", ()):
        each["value"] = str(each["value"]).lower()


@changes_the_answers("REP-15.decisions.score")
def counts_the_levels_from_one(answers):
    answers[0]["score"] = answers[0].get("score", 0) + 1


@changes_the_answers("REP-15.decisions.choice")
def is_confident_among_the_labels_alone(answers):
    shares = [each["probability"] for each in answers[0].get("probabilities", ())]
    answers[0]["confidence"] = max(shares, default=0)


@changes_the_answers("REP-15.decisions.several")
def sorts_the_answers_by_name(answers):
    answers.sort(key=lambda each: each["name"] or "")


@fault("REP-15.part.decisions.first-message", "routes", "decisions", "accepted: reaches_the_model")
def decides_on_the_last_message(sound, self, body):
    if isinstance(body.input, list):
        body.input = body.input[-1:]
    return sound(body)
