"""Faults for the guard `streams`, planted in the reference engine."""

from faults import fault

from pytest_vllm_guards.targets.reference.api.writing.writer import new_id


def changes_events(caught_by, rule):
    """The function gets the sound events of the route that `caught_by` names."""
    route = caught_by.split(".")[1]

    def plant(change):
        def events(sound, self, body, outputs):
            sent = list(sound(body, outputs))
            return change(sent) or sent

        events.__name__ = change.__name__
        part = {"chat": "chats"}.get(route, route)
        return fault(caught_by, part, "events", f"accepted: {rule}")(events)

    return plant


def choices(events):
    return [choice for each in events for choice in each["choices"]]


def of_type(events, ending):
    return [each for each in events if each["type"].endswith(ending)]


def without(events, ending):
    return [each for each in events if not each["type"].endswith(ending)]


@changes_events("STR-1.chat.plain", "client_gets_one_role")
def repeats_the_role(events):
    for choice in choices(events):
        choice["delta"]["role"] = "assistant"


@changes_events("STR-1.chat.call", "client_gets_what_was_sent")
def repeats_the_id_of_a_call(events):
    calls = [it for each in choices(events) for it in each["delta"].get("tool_calls", ())]
    choices(events)[-1]["delta"]["tool_calls"] = [it | {"function": {}} for it in calls]


@changes_events("STR-1.messages.plain", "has_the_clients_types")
def starts_a_message_with_no_role(events):
    del events[0]["message"]["role"]


@changes_events("STR-1.responses.plain", "client_can_read")
def adds_no_content_part(events):
    return without(events, "content_part.added")


@fault("STR-2.completions.plain", "completions", "stream", "accepted: closes_once")
def never_says_done(sound, self, body, outputs):
    return sound(body, outputs).removesuffix("data: [DONE]\n\n")


@fault("STR-2.chat.plain", "chats", "stream", "accepted: is_an_event_stream")
def ends_with_one_line_break(sound, self, body, outputs):
    return sound(body, outputs)[:-1]


@fault("STR-2.messages.plain", "messages", "stream", "accepted: names_its_events")
def names_no_event(sound, self, body, outputs):
    return sound(body, outputs).replace("event: ", ": ")


@changes_events("STR-2.chat.plain", "is_one_reply")
def gives_each_chunk_an_id(events):
    for each in events:
        each["id"] = new_id("chatcmpl-")


@changes_events("STR-3.completions.batch", "has_each_choice")
def forgets_the_index_of_the_prompt(events):
    for choice in choices(events):
        choice["index"] = 0


@changes_events("STR-3.chat.plain", "finishes_each_choice_once")
def finishes_twice(events):
    return [*events[:-1], events[-2], events[-1]]


@changes_events("STR-3.chat.n", "opens_with_the_role")
def gives_only_the_first_choice_a_role(events):
    for choice in choices(events):
        if choice["index"]:
            choice["delta"].pop("role", None)


@changes_events("STR-3.chat.mixed", "introduces_each_call")
def gives_each_call_the_index_zero(events):
    for choice in choices(events):
        for call in choice["delta"].get("tool_calls", ()):
            call["index"] = 0


@changes_events("STR-3.responses.plain", "numbers_its_events")
def numbers_only_the_deltas(events):
    events[-1]["sequence_number"] = -1


@changes_events("STR-3.responses.mixed", "adds_each_item_before_its_events")
def never_moves_the_output_index(events):
    return [each | {"output_index": 0} if "output_index" in each else each for each in events]


@changes_events("STR-3.responses.plain", "names_the_item_of_each_event")
def leaves_the_item_id_empty(events):
    for each in of_type(events, ".delta"):
        each["item_id"] = ""


@changes_events("STR-3.responses.plain", "adds_each_part_before_its_text")
def counts_the_content_index_up(events):
    for number, each in enumerate(of_type(events, "output_text.delta")):
        each["content_index"] = number


@changes_events("STR-3.responses.call", "is_done_with_what_it_wrote")
def is_done_with_no_arguments(events):
    for each in of_type(events, "arguments.done"):
        each["arguments"] = ""


@changes_events("STR-3.responses.mixed", "ends_with_the_items_that_it_streamed")
def ends_without_the_last_item(events):
    del events[-1]["response"]["output"][-1]


@changes_events("STR-3.responses.call", "keeps_the_ids_of_its_items")
def makes_the_final_ids_anew(events):
    final = events[-1]["response"]
    final["output"] = [each | {"id": new_id("item_")} for each in final["output"]]


@changes_events("STR-3.responses.limit", "closes_as_its_status_says")
def completes_an_incomplete_response(events):
    events[-1]["type"] = "response.completed"


@changes_events("STR-3.messages.plain", "starts_each_block_before_its_deltas")
def stops_no_block(events):
    return without(events, "content_block_stop")


@changes_events("STR-3.messages.plain", "has_deltas_that_fit_their_block")
def starts_each_block_as_text(events):
    for each in of_type(events, "content_block_start"):
        each["content_block"] = {"type": "text", "text": ""}


@changes_events("STR-3.messages.stop", "says_why_it_stopped")
def streams_no_stop_sequence(events):
    events[-2]["delta"]["stop_sequence"] = None


@changes_events("STR-4.chat.plain.asked", "ends_with_its_usage")
def streams_no_usage(events):
    return [each for each in events if each["choices"]]


@changes_events("STR-4.completions.plain.declined", "has_no_usage_chunk")
def streams_its_usage_unasked(events):
    return [*events, events[0] | {"choices": [], "usage": {"prompt_tokens": 1}}]


@changes_events("STR-4.completions.plain.running", "counts_as_it_goes")
def counts_chunks_for_tokens(events):
    for count, each in enumerate(events[:-1], 1):
        each["usage"] = {"prompt_tokens": 0, "completion_tokens": count, "total_tokens": count}


@changes_events("STR-5.completions.framing", "streams_the_same_text")
def drops_a_delta_of_white_space(events):
    for choice in choices(events):
        choice["text"] = choice["text"].strip("\n")


@changes_events("STR-5.messages.plain", "streams_the_same_reasoning")
def loses_the_first_delta(events):
    events.remove(of_type(events, "content_block_delta")[0])


@changes_events("STR-5.chat.mixed+one-step", "streams_the_same_calls")
def streams_one_call_a_step(events):
    for choice in choices(events):
        del choice["delta"].get("tool_calls", [])[1:]


@changes_events("STR-6.chat.call", "streams_the_same_ending")
def streams_a_call_that_ends_with_stop(events):
    choices(events)[-1]["finish_reason"] = "stop"


@changes_events("STR-6.completions.n", "streams_the_same_usage")
def counts_the_prompt_for_each_choice(events):
    events[-1]["usage"]["prompt_tokens"] *= len({each["index"] for each in choices(events)})


@changes_events("STR-6.responses.plain", "streams_the_same_settings")
def streams_the_default_temperature(events):
    events[-1]["response"]["temperature"] = 1.0


@changes_events("STR-6.responses.limit", "streams_the_same_items")
def marks_a_streamed_item_otherwise(events):
    for item in events[-1]["response"]["output"]:
        item["status"] = "completed"


@fault(
    "STR-6.reasoning-tokens.responses.plain",
    "responses",
    "whole",
    "accepted: streams_the_same_reasoning_count",
)
def counts_reasoning_only_when_whole(sound, self, body, outputs):
    whole = sound(body, outputs)
    if body.stream:
        whole["usage"]["output_tokens_details"]["reasoning_tokens"] = 0
    return whole


@changes_events("STR-7.chat.call+logprobs", "streams_the_same_token_ids")
def skips_the_chunks_that_the_parser_holds_back(events):
    def is_empty(choice):
        return not (choice["delta"] or choice["finish_reason"])

    return [each for each in events if not any(map(is_empty, each["choices"]))]


@changes_events("STR-7.chat.logprobs+stop+steps", "streams_the_same_logprobs")
def scores_one_token_a_step(events):
    for choice in choices(events):
        del (choice.get("logprobs") or {}).get("content", [])[1:]


@changes_events("STR-7.completions.logprobs", "streams_the_same_offsets")
def starts_the_offsets_anew_in_each_chunk(events):
    for logprobs in filter(None, (each["logprobs"] for each in choices(events))):
        logprobs["text_offset"] = [0] * len(logprobs["tokens"])


@fault("STR-8.chat.top_p", "routes", "prepare", "accepted")
def checks_no_top_p_of_a_stream(sound, self, request, data):
    return sound(request, data.replace(b'"top_p": -1, "stream"', b'"stream"'))
