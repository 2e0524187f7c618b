"""Faults for the guards of the whole API, each of a kind that some real engine has had.

Importing this gives all the earlier ones too.
"""

import json
import time

import msgspec
import numpy as np
from faults import fault
from serving_faults import planted

from pytest_vllm_guards.contract import Rejected
from pytest_vllm_guards.targets.reference.api.conversations import ToolUse
from pytest_vllm_guards.targets.reference.api.media import WIDTH
from pytest_vllm_guards.targets.reference.api.rendering import PLACEHOLDER, compiled
from pytest_vllm_guards.targets.reference.inputs import CONTEXT_LENGTH

__all__ = ["planted"]


@fault("BOD-1.detokenize", "routes", "detokenize", "errored: AttributeError")
def detokenizes_with_an_old_name(sound, self, body):
    return self.tokenizer.decode(body.tokens)


@fault("BOD-2.completions.body.cut", "reader", "decode", "accepted")
def takes_defaults_for_a_broken_body(sound, self, data, kind):
    try:
        return sound(data, kind)
    except msgspec.DecodeError:
        return sound(b'{"prompt": "a"}', kind)


@fault("BOD-2.chat.body.binary", "reader", "read", "errored: UnicodeDecodeError")
def decodes_the_bytes_unguarded(sound, self, data, kind):
    data.decode()
    return sound(data, kind)


@fault("BOD-3.chat.body.no-fields", "reader", "decode", "errored: KeyError")
def expects_the_key_of_the_messages(sound, self, data, kind):
    json.loads(data)["messages"]
    return sound(data, kind)


@fault("BOD-3.completions.batch.two", "routes", "prompts", "errored: ValueError")
def takes_every_list_for_token_ids(sound, self, given):
    return sound(given) if isinstance(given, str) else [list(map(int, given))]


@fault("BOD-3.completions.batch.empty-row-last", "inputs", "check_length", "errored: IndexError")
def reads_the_last_token_of_each_row(sound, self, tokens):
    sound([*tokens[:-1], tokens[-1]])


@fault("BOD-3.detokenize.tokens.minus-1", "routes", "detokenize", "errored: OverflowError")
def detokenizes_any_id(sound, self, body):
    self.renderer.tokenizer._encoding.decode(body.tokens)
    return sound(body)


@fault("BOD-4.completions.text", "reader", "check_size", "accepted: is_not_held_up")
def tokenizes_before_it_counts(sound, self, data):
    time.sleep(len(data) / 2**22)  # A tokenizer that does 4 MiB a second.
    sound(data)


@fault("CHA-1.messages", "renderer", "said", "errored: AttributeError")
def expects_parts_in_every_message(sound, self, message, media):
    return "".join(each.text for each in message.content)


@fault("CHA-2.chat.turns.fractions", "reader", "decode", "accepted")
def makes_a_message_of_anything(sound, self, data, kind):
    body = json.loads(data)
    body["messages"] = [
        each if isinstance(each, dict) else {"role": "user", "content": str(each)}
        for each in body["messages"]
    ]
    return sound(json.dumps(body).encode(), kind)


@fault("CHA-3.chat.turns.none", "renderer", "check_messages", "errored: IndexError")
def looks_at_the_last_message(sound, self, messages):
    sound([*messages[:-1], messages[-1]])


@fault("CHA-3.chat.turns.null-answer", "renderer", "said", "errored: TypeError")
def expects_content(sound, self, message, media):
    return sound(message, media) if len(message.content) else ""


@fault("CHA-3.chat.chat_template_kwargs.self.true", "renderer", "fill", "errored: TypeError")
def spreads_the_options_among_its_arguments(sound, self, source, variables, options):
    return compiled(source).render(**variables, **options)


@fault(
    "CHA-3.chat.inner-template.divides-by-zero",
    "renderer",
    "check_options",
    "errored: ZeroDivisionError",
)
def runs_a_template_among_the_options(sound, self, conversation):
    compiled(conversation.options.get("chat_template", "")).render()
    sound(conversation)


@fault("TOO-1.messages", "renderer", "chosen", "errored: AttributeError")
def knows_one_spelling_of_a_schema(sound, self, tools, choice):
    for each in tools:
        each.parameters.setdefault("required", [])
    return sound(tools, choice)


@fault("TOO-2.chat", "reader", "decode", "accepted")
def drops_what_is_no_tool(sound, self, data, kind):
    body = json.loads(data)
    body["tools"] = [each for each in body.get("tools", []) if isinstance(each, dict)]
    return sound(json.dumps(body).encode(), kind)


@fault("TOO-3.chat.schema.deepest", "reader", "read", "errored: RecursionError")
def parses_to_any_depth(sound, self, data, kind):
    json.loads(data)
    return sound(data, kind)


@fault("TOO-3.chat.arguments.cut", "renderer", "call", "errored: JSONDecodeError")
def trusts_the_arguments_of_a_history(sound, self, called):
    return ToolUse(called.name, json.loads(called.arguments))


@fault("TOO-3.chat.tool_choice.unknown-tool", "renderer", "chosen", "errored: KeyError")
def looks_up_the_chosen_tool(sound, self, tools, choice):
    by_name = {each.name: each for each in tools}
    return sound(tools, choice if isinstance(choice, str) else by_name[choice.name])


@fault("TOO-4.call.whole", "parser", "held_back", "accepted: agrees_with")
def streams_half_a_marker(sound, self, text, marker):
    return 0


@fault("TOO-4.call.astral", "detokenizer", "sure", "accepted: agrees_with")
def decodes_each_token_alone(sound, self, job, count):
    return "".join(self.tokenizer.decode([each]) for each in job.output[:count])


@fault("TOO-4.call.no-quotes", "parser", "call", "errored: JSONDecodeError")
def trusts_the_model_to_write_json(sound, self, text):
    return sound(text) if "{" not in text else sound(json.dumps(json.loads(text)))


@fault("TOO-4.call.each-syntax", "parser", "call", "rejected")
def blames_the_client_for_what_the_model_wrote(sound, self, text):
    if (call := sound(text)) is None:
        raise Rejected("the call is no JSON")
    return call


@fault("TOO-4.reasoning.no-end", "parser", "parsed", "errored: ValueError")
def expects_the_end_of_a_thought(sound, self, pieces):
    if "<think>" in "".join(pieces):
        "".join(pieces).index("</think>")
    return sound(pieces)


@fault("MED-1.responses", "media", "features", "errored: AttributeError")
def knows_one_spelling_of_an_image(sound, self, part):
    return self.levels(self.patches(self.image(self.inline(part.image_url.url))))


@fault("MED-2.chat.image", "media", "features", "accepted")
def leaves_out_what_it_cannot_read(sound, self, part):
    try:
        return sound(part)
    except Rejected:
        return []


@fault("MED-3.chat.image.size.27x27", "media", "patches", "errored: ValueError")
def rounds_down_to_whole_patches(sound, self, image):
    return sound(image.resize((image.width // 28 * 28, image.height // 28 * 28)))


@fault("MED-3.chat.image.size.200x500", "media", "patches", "errored: ValueError")
def swaps_width_and_height(sound, self, image):
    np.zeros((image.width, image.height))[:] = np.asarray(image)
    return sound(image)


@fault("MED-3.chat.image.placeholder-alone.image", "renderer", "merged", "errored: IndexError")
def expects_a_medium_for_each_placeholder(sound, self, text, features):
    return sound(text, [features[n] for n in range(text.count(PLACEHOLDER))])


@fault("MED-3.chat.sound.frames.0", "media", "frames", "errored: ValueError")
def scales_a_sound_by_its_peak(sound, self, samples):
    return sound(samples / np.abs(samples).max())


@fault("MED-3.completions.tensor.shape.narrow", "media", "check_tensor", "errored: ValueError")
def trusts_the_width_of_a_tensor(sound, self, tensor):
    tensor @ np.ones(WIDTH)


@fault(
    "MED-3.completions.tensor.prompt.and-text+penalty", "scheduler", "step", "crashed: TypeError"
)
def takes_a_mixed_batch_for_token_ids(sound, self):
    if any(each.request.prompt_token_ids for each in self.running):
        max(len(each.request.prompt_token_ids) for each in self.running)
    sound()


@fault("POO-1.rerank", "routes", "rerank", "errored: TypeError")
def expects_a_count_of_results(sound, self, body):
    return sound(msgspec.structs.replace(body, top_n=min(body.top_n, len(body.documents))))


@fault("POO-2.embeddings.input", "reader", "decode", "accepted")
def makes_a_text_of_any_input(sound, self, data, kind):
    body = json.loads(data)
    return sound(json.dumps({**body, "input": str(body["input"])}).encode(), kind)


@fault("POO-3.embeddings.shape.input.text", "routes", "pooled", "errored: IndexError")
def pools_by_the_last_token(sound, self, body, prompts, result):
    return sound(body, [[*each[:-1], each[-1]] for each in prompts], result)


@fault("POO-3.embeddings.ids.context", "inputs", "check_length", "errored: IndexError")
def lets_a_full_context_through(sound, self, tokens):
    if len(tokens) <= CONTEXT_LENGTH:
        np.zeros(CONTEXT_LENGTH)[len(tokens)] = 1  # The place of the token that it would make.
    sound(tokens)


@fault("POO-3.score.pairs.2-by-3", "routes", "check_pairs", "errored: ValueError")
def expects_as_many_on_each_side(sound, self, left, right):
    pass
