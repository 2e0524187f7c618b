"""Faults for the guard `text`, each of a kind that some real engine has had."""

import dataclasses

from faults import fault

WRONG_TEXT = "accepted: is_the_decoding"


def detokenizer_fault(caught_by, method, symptom=WRONG_TEXT):
    return fault(caught_by, "detokenizer", method, symptom)


@detokenizer_fault("TXT-1.byte_level.chat.characters", "sure")
def streams_half_a_character(sound, self, job, count):
    return self.text(job, count)


@detokenizer_fault("TXT-1.byte_fallback.completions.leading-space", "text")
def decodes_the_output_without_its_prompt(sound, self, job, count):
    return self.tokenizer.decode(job.output[:count])


@detokenizer_fault("TXT-1.byte_level.messages.spaces", "text")
def cleans_up_the_space_before_a_full_stop(sound, self, job, count):
    return sound(job, count).replace(" .", ".")


@detokenizer_fault("TXT-1.forced", "text", "accepted: has_the_text")
def decodes_each_token_by_itself(sound, self, job, count):
    return "".join(self.tokenizer.decode([each]) for each in job.output[:count])


@detokenizer_fault("TXT-1.steered", "text", "accepted: has_a_letter_for_each_token")
def loses_the_first_token(sound, self, job, count):
    return self.tokenizer.decode(job.output[1:count])


@detokenizer_fault("TXT-1.detokenized", "text", "accepted: has_the_text_of")
def loses_the_last_token(sound, self, job, count):
    return sound(job, count - 1)


@detokenizer_fault("TXT-2.byte_fallback.chat.across-tokens", "sure")
def streams_the_start_of_a_stop_string(sound, self, job, count):
    return self.text(job, count).rstrip("\ufffd")


@detokenizer_fault("TXT-2.repeated.chat.streamed", "sure", "accepted: is_cut_at_the_stop_string")
def streams_the_start_of_a_stop_string_to_any_client(sound, self, job, count):
    return self.text(job, count)


@detokenizer_fault("TXT-2.byte_fallback.completions.two-in-a-token", "cut")
def cuts_at_the_stop_string_that_is_listed_first(sound, self, text, stops):
    return sound(text, [each for each in stops if each in text][:1])


@detokenizer_fault("TXT-2.repeated", "cut", "accepted: keeps_an_unfinished_stop_string")
def never_gives_up_what_it_held_back(sound, self, text, stops):
    before, stop = sound(text, stops)
    return (before.removesuffix(stops[0][:3]), None) if stops and not stop else (before, stop)


@detokenizer_fault("TXT-2.forced", "cut", "accepted: has_the_text")
def keeps_the_stop_string(sound, self, text, stops):
    return text, sound(text, stops)[1]


@fault(
    "TXT-2.byte_fallback.completions.token",
    "scheduler",
    "append",
    "accepted: has_no_token_past_its_end",
)
def generates_on_after_a_stop_string(sound, self, job, token):
    was_stopped = job.stopped
    sound(job, token)
    job.finished &= was_stopped or not job.request.stop


@fault("TXT-3.byte_fallback.completions.stop-token", "scheduler", "add", WRONG_TEXT)
def reads_only_the_first_stop_token(sound, self, request):
    request.stop_token_ids = request.stop_token_ids[:1]
    return sound(request)


@detokenizer_fault("TXT-4.byte_level.chat.added", "text")
def skips_added_tokens_as_if_special(sound, self, job, count):
    return sound(job, count).replace("<note>", "")


@detokenizer_fault("TXT-5.byte_level.completions.stray", "text")
def gives_up_at_a_stray_byte(sound, self, job, count):
    return sound(job, count).partition("\ufffd")[0]


@fault("TXT-6.byte_level.completions.words", "completions", "deltas", WRONG_TEXT)
def echoes_only_in_a_whole_reply(sound, self, body, output):
    return output.deltas if body.stream else sound(body, output)


@fault("TXT-6.any", "completions", "deltas", "accepted: begins_with_the_prompt")
def echoes_the_prompt_less_its_first_letter(sound, self, body, output):
    first, *others = sound(body, output)
    return [dataclasses.replace(first, text=first.text[1:]), *others]


@fault(
    "TXT-7.byte_fallback.completions.words", "completions", "spelt", "accepted: spells_its_tokens"
)
def spells_a_token_without_its_space(sound, self, token):
    return self.tokenizer.decode([token])


@fault(
    "TXT-7.byte_level.chat.characters", "chats", "entry", "accepted: gives_the_bytes_of_its_tokens"
)
def gives_the_bytes_of_the_replacement_character(sound, self, token, logprob):
    entry = sound(token, logprob)
    return entry | {"bytes": list(entry["token"].encode())}


@fault(
    "TXT-7.byte_level.completions.spaces",
    "completions",
    "columns",
    "accepted: gives_the_offsets_of_its_tokens",
)
def counts_offsets_from_each_chunk(sound, self, scored, offset):
    return sound(scored, 0)


@fault("TXT-8.chat", "routes", "chat", "accepted: keeps_that_part_of_the_prompt")
def passes_truncation_over_on_chat(sound, self, body):
    body.truncate_prompt_tokens = None
    return sound(body)


@fault("TXT-9.byte_level.tokenize", "renderer", "encode", "accepted: has_the_tokens")
def trims_a_text_before_it_is_tokenized(sound, self, text):
    return sound(text.strip())


@fault("TXT-9.round-trip", "tokenizer", "decode", "accepted: has_whole_characters")
def detokenizes_each_token_by_itself(sound, self, tokens):
    return "".join(sound([each]) for each in tokens)


@fault("TXT-7.byte_level.spelt-alike", "completions", "columns", "accepted: keeps_its_own_logprob")
def lets_the_last_candidate_of_a_spelling_win(sound, self, scored, offset):
    def spelt(token):
        return self.tokenizer.decode([token])

    tops = [{spelt(token): logprob for token, logprob in each.top} for each in scored]
    tokens = [spelt(each.token) for each in scored]
    return sound(scored, offset) | {"tokens": tokens, "top_logprobs": tops}
