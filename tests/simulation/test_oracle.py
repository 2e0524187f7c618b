"""Each kind of layer reads just the slots that a real one does, and a wrong one shows at once."""

import pytest

from pytest_vllm_guards.contract.oracle import (
    END,
    LETTERS,
    Impossible,
    OracleModel,
    Work,
    right_answer,
)
from pytest_vllm_guards.contract.stepping import Ask, Setup

IDS = {letter: number for number, letter in enumerate(LETTERS + END, 10)}
ASK = Ask("A", "abcdefbadcf")
LAST = len(ASK.prompt) - 1
SLOTS = range(100, 120)
# Each layer's setup, and the earlier positions that a step at `LAST` reads in it.
LAYERS = {
    "full": (Setup(), range(LAST)),
    "window": (Setup(window=4), [7, 8, 9]),
    "local": (Setup(local_chunk=8), [8, 9]),
    "state": (Setup(state=True), [9]),
}


def work(token_ids, start, ask=ASK, drafted=0, **slots):
    slots = dict.fromkeys([*LAYERS, "drafter"], SLOTS) | slots
    return Work(ask=ask, token_ids=token_ids, start=start, layer_slots=slots, drafted=drafted)


def prefilled(setup):
    """With all but the prompt's last token computed."""
    model = OracleModel(IDS, setup)
    model.forward([work(model.encode(ASK.prompt[:LAST]), 0)])
    return model


def is_right(model, last_step):
    states = model.forward([last_step])[0]
    return model.spell(model.ranking(states[-1]))[0] == right_answer(last_step.ask).tokens[0]


def noted(model, state):
    return [each.words for each in model.events if each.state == state]


@pytest.mark.parametrize("layer", LAYERS)
@pytest.mark.parametrize("wrong", [None, 0, SLOTS[LAST]], ids=["freed", "unwritten", "another"])
def test_a_wrong_slot_changes_the_next_token_just_where_the_layer_reads(layer, wrong):
    setup, read = LAYERS[layer]
    for position in range(LAST):
        model, slots = prefilled(setup), [*SLOTS[:position], wrong, *SLOTS[position + 1 :]]
        last_step = work(model.encode(ASK.prompt), LAST, **{layer: slots})
        assert is_right(model, last_step) == (position not in read)
        assert len(noted(model, "misread")) == (position in read)


def test_one_layer_cannot_read_what_another_wrote_for_the_same_position():
    model = prefilled(Setup(window=4))
    model.memory["window"][SLOTS[9]] = model.memory["full"][SLOTS[9]]
    assert not is_right(model, work(model.encode(ASK.prompt), LAST))


@pytest.mark.parametrize("layer", LAYERS)
def test_a_position_that_is_computed_needs_a_slot(layer):
    model = prefilled(LAYERS[layer][0])
    with pytest.raises(Impossible, match="no block"):
        model.forward([work(model.encode(ASK.prompt), LAST, **{layer: [*SLOTS[:LAST], None]})])


def test_a_state_may_be_updated_in_place():
    model = prefilled(Setup(state=True))
    slots = [*[None] * (LAST - 1), SLOTS[LAST - 1], SLOTS[LAST - 1]]
    assert is_right(model, work(model.encode(ASK.prompt), LAST, state=slots))


@pytest.mark.parametrize(("image", "expected"), [("PPP", True), ("QQQ", False), (None, False)])
def test_an_image_must_arrive_as_its_own_embeddings(image, expected):
    model, ask = OracleModel(IDS), Ask("A", "bPPPc")
    token_ids = model.encode(ask.prompt)
    if image:
        token_ids[1:4] = model.embed(image)
    assert is_right(model, work(token_ids, 0, ask)) == expected


@pytest.mark.parametrize(("following", "is_spoilt"), [(ASK.prompt[LAST], False), ("a", True)])
def test_the_drafters_slot_depends_on_the_next_token_and_changes_no_reply(following, is_spoilt):
    model = prefilled(Setup(drafter_cache=True))
    earlier = Ask("B", ASK.prompt[:LAST] + following)
    model.forward_drafter([work(model.encode(earlier.prompt), 0, earlier)])
    assert is_right(model, work(model.encode(ASK.prompt), LAST))
    model.forward_drafter([work(model.encode(ASK.prompt + "a"), LAST, drafted=2)])
    words = f"A reads position {LAST - 1} in the drafter's layer, and its slot holds other data"
    assert noted(model, "spoilt drafts") == ([words] if is_spoilt else [])


def test_a_drafter_with_a_window_reads_only_that():
    for position in range(LAST):
        model = OracleModel(IDS, Setup(drafter_cache=True, drafter_window=4))
        model.forward_drafter([work(model.encode(ASK.prompt), 0)])
        model.memory["drafter"][SLOTS[position]] = 0
        model.forward_drafter([work(model.encode(ASK.prompt + "a"), LAST, drafted=2)])
        assert bool(noted(model, "spoilt drafts")) == (position in (8, 9))


def test_a_drafters_guess_needs_a_slot():
    model = OracleModel(IDS)
    with pytest.raises(Impossible, match="the drafter's layer"):
        model.forward_drafter([work(model.encode("abc"), 0, drafted=2, drafter=SLOTS[:3])])


def test_nothing_can_be_read_after_new_weights():
    model = prefilled(Setup())
    model.forget()
    assert not is_right(model, work(model.encode(ASK.prompt), LAST))


def test_a_model_and_work_with_no_layout_are_plain_full_attention():
    model = OracleModel(IDS)
    assert is_right(model, Work(ask=ASK, token_ids=model.encode(ASK.prompt), start=0, slots=SLOTS))
