"""Released fixes of quietly wrong replies in vLLM, each with the edits that undo it in 0.36.0.

They were found by comparing releases. An edit brings back the old behaviour, not the old code.
"""

from typing import NamedTuple


class Fix(NamedTuple):
    release: str
    """The first that has it."""
    caught_by: str
    """A check that passes with the fix, and fails without it."""
    symptom: str
    edits: list[tuple[str, str, str]]
    """A file of the package, and what is replaced in it with what."""
    parser: str = ""


CHAT = "entrypoints/openai/chat_completion"
COMPLETIONS = "entrypoints/openai/completion"
RESPONSES = "entrypoints/openai/responses"
MESSAGES = "entrypoints/anthropic"
DETOKENIZER = "v1/engine/detokenizer.py"
SAMPLER = "v1/worker/gpu/sample"


def indented(spaces, text):
    return f"\n{' ' * spaces}{text}"


REPLIES = {
    "null-top-logprobs": Fix(
        "0.32",
        "REP-14.chat.top_logprobs",
        "A chat with `logprobs`, and null for `top_logprobs`, gets no log-probabilities",
        [
            ("entrypoints/generate/base/protocol.py", "    int,\n    Bef", " int | None, Bef"),
            ("entrypoints/generate/base/protocol.py", "0 if v is None else v", "v"),
            *(
                (
                    f"{CHAT}/serving.py",
                    indented(spaces, "if request.logprobs:"),
                    indented(
                        spaces,
                        "if request.logprobs and "
                        "(request.top_logprobs is not None or request.logprob_token_ids):",
                    ),
                )
                for spaces in (12, 20)
            ),
        ],
    ),
    "cut-call-finish": Fix(
        "0.33",
        "CAL-4.chat.after-a-call.whole",
        "A whole chat reply that `max_tokens` cut after a call says `tool_calls`, not `length`",
        [
            (
                f"{CHAT}/serving.py",
                "=resolve_finish_reason(",
                "='tool_calls' if message.tool_calls and request.tool_choice == 'auto' "
                "else resolve_finish_reason(",
            )
        ],
    ),
    "stop-sequence": Fix(
        "0.29",
        "REP-3.said.messages.stop",
        "A message that a stop sequence ended says `end_turn`, and names no sequence",
        [(f"{MESSAGES}/serving.py", "isinstance(stop_reason, str)", "False")],
    ),
    "forced-tool-stop": Fix(
        "0.32",
        "CAL-5.messages.named.whole",
        "A message with the call that `tool_choice` named says `end_turn`, not `tool_use`",
        [
            (f"{MESSAGES}/serving.py", "if tool_complete:", "if finish_reason == 'tool_calls':"),
            (f"{MESSAGES}/serving.py", " or tool_used:", ":"),
        ],
    ),
    "error-type": Fix(
        "0.33",
        "REP-11.type.messages.too-long",
        "An error on the messages route has a type that Anthropic's API lacks: `BadRequestError`",
        [
            (
                f"{MESSAGES}/api_router.py",
                "translate_error_type(response.error.code)",
                "response.error.type",
            )
        ],
    ),
    "cut-item-status": Fix(
        "0.33",
        "REP-3.item.responses",
        "In a response that `max_output_tokens` cut, the cut item says `completed`",
        [(f"{RESPONSES}/utils.py", '"incomplete" if finish_reason == "length" else ', "")],
    ),
    "batch-token-names": Fix(
        "0.25",
        "REP-5.with-ids.chat_batch",
        "In a batch of chats, `return_token_ids` turns the log-probabilities' tokens into IDs",
        [(f"{CHAT}/batch_serving.py", ".return_tokens_as_token_ids", ".return_token_ids")],
    ),
    "token-route-choices": Fix(
        "0.29",
        "REP-2.apart.token-route.whole",
        "On the token route, a whole reply with `n` of 2 or more loses choices",
        [
            (
                "entrypoints/scale_out/token_in_token_out/serving.py",
                "RequestOutputKind.FINAL_ONLY",
                "sampling_params.output_kind",
            )
        ],
    ),
    "score-usage": Fix(
        "0.30",
        "REP-4.pair.score",
        "The `usage` of scores counts the query for each document, and a pad that was not encoded",
        [
            (
                "entrypoints/pooling/scoring/serving.py",
                'self._extract_prompt_len(engine_input["prompts"])'
                + indented(12, "for engine_input in ctx.engine_inputs"),
                "len(each.prompt_token_ids) for each in final_res_batch",
            )
        ],
    ),
}

STREAMS = {
    "held-back-logprobs": Fix(
        "0.31",
        "STR-7.chat.logprobs+wide",
        "A chat stream loses the log-probabilities of the tokens that a parser holds back",
        [(f"{CHAT}/serving.py", "and logprobs is None\n", "\n")],
    ),
    "streamed-offsets": Fix(
        "0.32",
        "STR-7.completions.logprobs+stop+steps",
        "With a stop string, a streamed completion's `text_offset` lags behind its tokens",
        [
            (
                f"{COMPLETIONS}/serving.py",
                "= logprobs.text_offset[-1] + len(" + indented(32, "logprobs.tokens[-1]"),
                "+= len(output.text",
            )
        ],
    ),
    "message-start": Fix(
        "0.24",
        "STR-1.messages.plain",
        "The event `message_start` has a message with no `type` and no `role`",
        [(f"{MESSAGES}/serving.py", 'type="message",' + indented(28, 'role="assistant",'), "")],
    ),
    "incomplete-event": Fix(
        "0.33",
        "STR-3.responses.one-token",
        "A streamed response that was cut ends with `response.completed`",
        [(f"{RESPONSES}/serving.py", 'final_response.status == "incomplete"', "False")],
    ),
    "final-item-ids": Fix(
        "0.32",
        "STR-3.responses.plain",
        "The last event of a streamed response gives its items other IDs than the stream did",
        [(f"{RESPONSES}/serving.py", "if streamed_items is not None:", "if False:")],
    ),
}

TEXT = {
    "earliest-stop": Fix(
        "0.27",
        "TXT-2.byte_fallback.completions.later-listed",
        "Of two stop strings that one step brings, the first listed wins, and the earlier leaks",
        [(DETOKENIZER, "end < best_end", "best_stop_str is None")],
    ),
    "tokens-after-stop": Fix(
        "0.32",
        "TXT-2.byte_fallback.completions.inside-a-token",
        "The tokens that a step brings after a stop string are counted and returned",
        [(DETOKENIZER, "del self.token_ids[first_new_token_index + num_kept :]", "pass")],
    ),
    "leading-space": Fix(
        "0.26",
        "TXT-7.byte_fallback.completions.words",
        "With a SentencePiece tokenizer, the log-probabilities' tokens lose their leading space",
        [("tokenizers/detokenizer_utils.py", "if marker is None:", "if True:")],
    ),
    "echo-with-ids": Fix(
        "0.36",
        "REP-5.with-ids.completions.echo",
        "With `echo` and `return_token_ids`, log-probabilities cover a prompt that the text lacks",
        [
            (
                f"{COMPLETIONS}/serving.py",
                "if request.return_token_ids:" + indented(spaces, "# The prompt goes"),
                "if False:  # The prompt goes",
            )
            for spaces in (24, 28)
        ],
    ),
    "same-text-candidates": Fix(
        "0.35",
        "TXT-7.byte_level.spelt-alike",
        "Of a completion's top candidates with one text, the least likely overwrites the others",
        [(f"{COMPLETIONS}/serving.py", "top_token not in step_out_top_logprobs", "True")],
    ),
    "truncated-specials": Fix(
        "0.36",
        "TXT-8.completions.left",
        "With `truncation_side`, truncation drops the special tokens that the tokenizer added",
        [("renderers/params.py", "not added or num_text < 0", "True")],
    ),
}

SAMPLING = {
    "min-tokens": Fix(
        "0.24",
        "SAM-5.end",
        "`min_tokens` holds the end back for one token too many",
        [(f"{SAMPLER}/logit_bias.py", "pos + 1 < min_len", "pos < min_len")],
    ),
    "drafted-bad-words": Fix(
        "0.28",
        "SAM-11.bad_words.three-tokens",
        "A bad word of several tokens gets through if it is drafted",
        [(f"{SAMPLER}/bad_words.py", "spec_offset + 1", "spec_offset")],
    ),
    "beam-allowed-ids": Fix(
        "0.33",
        "SAM-12.chat.use_beam_search.allowed",
        "Beam search ignores `allowed_token_ids`",
        [
            (
                f"{route}/protocol.py",
                "allowed_token_ids=self.allowed_token_ids," + indented(12, "max_tokens"),
                "max_tokens",
            )
            for route in (CHAT, COMPLETIONS)
        ],
    ),
}

CALLS = {
    "one-call-only": Fix(
        "0.28",
        "CAL-6.messages.auto.whole",
        "A message has several calls despite `disable_parallel_tool_use`",
        [
            (
                f"{MESSAGES}/serving.py",
                "not anthropic_request.tool_choice.disable_parallel_tool_use",
                "True",
            )
        ],
    ),
    "stripped-argument": Fix(
        "0.26",
        "CAL-1.call.minimax_m2.chat.spaces.whole",
        "A string argument loses the white space at its ends",
        [("parser/minimax_m2.py", '("value")\n\n    open_', '("value").strip()\n\n    open_')],
        "call.minimax_m2",
    ),
    "large-number": Fix(
        "0.33",
        "CAL-1.call.qwen3_coder.chat.whole-as-number.whole",
        "A whole number above 2**53 is rounded, if its schema says `number`",
        [
            (
                "tool_parsers/utils.py",
                '"number":' + indented(12, "try:") + indented(16, "return int(value)"),
                '"number":' + indented(12, "try:") + indented(16, "pass"),
            )
        ],
        "call.qwen3_coder",
    ),
    "bracket-in-string": Fix(
        "0.28",
        "CAL-1.call.pythonic.chat.brackets.streamed",
        "A streamed call is cut or lost if a string argument has a bracket without its partner",
        [
            (
                "tool_parsers/utils.py",
                "corrupts the bracket\n        # stack and the whole tool call is rejected as "
                "mismatched.\n        if ",
                "corrupts it.\n        if char not in '[](){}' and ",
            )
        ],
        "call.pythonic",
    ),
    "markup-in-argument": Fix(
        "0.33",
        "CAL-1.call.step3.chat.markup.whole",
        "An argument that has a `<` is dropped",
        [("tool_parsers/step3_tool_parser.py", "(.*?)</steptml:p", "([^<]*)</steptml:p")],
        "call.step3",
    ),
    "cut-reasoning": Fix(
        "0.35",
        "CAL-4.reasoning.k2_horizon.chat.in-thought.whole",
        "Reasoning that was cut before its end comes back as the content of a whole reply",
        [("reasoning/k2_horizon_reasoning_parser.py", "return output, None", "return '', output")],
        "reasoning.k2_horizon",
    ),
}

FIXES = REPLIES | STREAMS | TEXT | SAMPLING | CALLS
