"""Faults for the guard `calls`, planted in the reference engine."""

import json
import re

from faults import fault

from pytest_vllm_guards.targets.reference.api.parsing import Part


@fault("CAL-1.chat.indented", "parser", "call", "accepted: has_calls")
def reads_arguments_to_the_end_of_the_line(sound, self, text):
    return sound(text.strip().partition("\n")[0])


@fault("CAL-1.chat.numbers", "parser", "call", "accepted: has_calls")
def reads_every_number_as_a_float(sound, self, text):
    name, arguments = sound(text)
    return name, json.dumps(json.loads(arguments, parse_int=float))


@fault("CAL-1.chat.constants", "parser", "call", "accepted: has_calls")
def turns_true_into_one(sound, self, text):
    return sound(text.replace("true", "1"))


@fault("CAL-1.chat.no-arguments", "parser", "call", "accepted: has_calls")
def drops_a_call_without_arguments(sound, self, text):
    return None if "{}" in text else sound(text)


@fault("CAL-1.chat.two.in-steps", "parser", "parsed", "accepted: has_calls")
def gives_one_call_a_step(sound, self, pieces):
    for parts in sound(pieces):
        later = [each for each in parts if each.kind == "call"][1:]
        yield [each for each in parts if each not in later]


@fault("CAL-1.chat.two.whole", "chats", "call", "accepted: tells_its_calls_apart")
def gives_each_call_the_same_id(sound, self, part):
    return sound(part) | {"id": "call_0"}


@fault("CAL-1.chat.one.streamed", "chats", "pieces", "accepted: tells_its_calls_apart")
def numbers_its_calls_from_one(sound, self, body, output):
    for piece in sound(body, output):
        for call in piece["delta"].get("tool_calls", ()):
            call["index"] += 1
        yield piece


@fault("CAL-1.messages", "messages", "stop_reason", "accepted: finishes_with")
def ends_its_turn_after_a_call(sound, self, output, content):
    return sound(output, [])


@fault("CAL-2.chat.before.in-steps", "parser", "parsed", "accepted: has_content")
def drops_the_text_in_the_step_of_a_marker(sound, self, pieces):
    return sound([re.sub(r"^[^<>]+(?=<tool_call>)", "", each) for each in pieces])


@fault("CAL-2.chat.ends-like-a-marker", "parser", "parsed", "accepted: has_content")
def never_sends_what_it_held_back(sound, self, pieces):
    return list(sound([*pieces, ""]))[:-1]


@fault("CAL-3.chat.one.in-steps", "parser", "parsed", "accepted: has_reasoning")
def takes_a_whole_step_for_reasoning(sound, self, pieces):
    for parts in sound(pieces):
        is_mixed = parts and parts[0].kind == "reasoning"
        yield [Part("reasoning", each.text) for each in parts] if is_mixed else parts


@fault("CAL-4.chat.in-second-call", "chats", "finish_reason", "accepted: finishes_with")
def hides_a_cut_behind_its_calls(sound, self, output, parts):
    return "tool_calls" if any(each.kind == "call" for each in parts) else sound(output, parts)


@fault("CAL-4.chat.in-thought", "parser", "parsed", "accepted: has_reasoning")
def takes_an_unfinished_thought_for_the_answer(sound, self, pieces):
    is_cut = "</think>" not in "".join(pieces)
    return ([Part("text", each)] for each in pieces) if is_cut else sound(pieces)


def ignoring(sound, data, kind, field):
    body = json.loads(data)
    body.pop(field, None)
    return sound(json.dumps(body).encode(), kind)


@fault("CAL-5.responses.none", "reader", "decode", "accepted: calls_nothing")
def calls_whatever_the_choice(sound, self, data, kind):
    return ignoring(sound, data, kind, "tool_choice")


@fault("CAL-5.chat.named-defied", "reader", "decode", "accepted: calls_as_chosen")
def takes_a_named_tool_for_any(sound, self, data, kind):
    named = b'{"type": "function", "function": {"name": "g"}}'
    return sound(data.replace(named, b'"required"'), kind)


@fault("CAL-6.chat", "reader", "decode", "accepted: calls_once")
def ignores_parallel_tool_calls(sound, self, data, kind):
    return ignoring(sound, data, kind, "parallel_tool_calls")


@fault("CAL-7.chat.object", "reader", "decode", "accepted: fits_the_format")
def ignores_response_format(sound, self, data, kind):
    return ignoring(sound, data, kind, "response_format")
