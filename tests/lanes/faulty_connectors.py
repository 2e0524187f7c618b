"""The example's connector with a fault or a habit each. The engine imports this."""

import torch
from memory_connector import MemoryConnector


class KeyedByOneBlock(MemoryConnector):
    def key(self, request, place):
        salt, tokens = super().key(request, place)
        return salt, (place, *tokens[-self.size :])


class SavesEarly(MemoryConnector):
    """It also saves the block that a chunk of the prompt has only begun."""

    def build_connector_meta(self, scheduled):
        copies = super().build_connector_meta(scheduled)
        for name, count in scheduled.num_scheduled_tokens.items():
            request = self.requests[name]
            stop = request.num_computed_tokens + count
            if stop % self.size and stop < request.num_prompt_tokens:
                place = stop // self.size
                copies.saves += self.blocks_at(request, range(place, place + 1))
        return copies

    def blocks_at(self, request, places):
        saved = vars(request).setdefault("saved", set())
        found = [each for each in super().blocks_at(request, places) if each[0] not in saved]
        saved.update(key for key, _ in found)
        return found


class CopiesNothing(MemoryConnector):
    def wait_for_layer_load(self, layer_name):
        pass


class OffersNothing(MemoryConnector):
    def get_num_new_matched_tokens(self, request, computed):
        return 0, False


class NeedsADevice(MemoryConnector):
    def wait_for_layer_load(self, layer_name):
        torch.zeros(1, device="cuda")


class LosesBlocks(MemoryConnector):
    """Sound: a long load lacks its last block, and it says so through `invalid_block_ids`."""

    lost = frozenset()

    def get_num_new_matched_tokens(self, request, computed):
        if request.num_preemptions:
            return 0, False
        return super().get_num_new_matched_tokens(request, computed)

    def wait_for_layer_load(self, layer_name):
        loads = self._get_connector_metadata().loads
        if len(loads) > 3:
            self.lost = {loads.pop()[1]}
        super().wait_for_layer_load(layer_name)

    def get_block_ids_with_load_errors(self):
        lost, self.lost = self.lost, frozenset()
        return set(lost)


class SavesBySlot(MemoryConnector):
    """Sound: it holds the forward context's slot mapping to the blocks that it saves."""

    def save_kv_layer(self, layer_name, kv_layer, attn_metadata, **more):
        from vllm.forward_context import get_forward_context

        slots = get_forward_context().slot_mapping[layer_name].tolist()
        assert slots == attn_metadata.slot_mapping.tolist()
        for _, block in self._get_connector_metadata().saves:
            assert (block + 1) * self.size - 1 in slots
        super().save_kv_layer(layer_name, kv_layer, attn_metadata, **more)
