"""Run by an engine's Python: the flags of a finding give the engine that the kit stepped."""

import dataclasses
import shlex

from pytest_vllm_guards.contract import Description
from pytest_vllm_guards.contract.stepping import PAGE, Ask, Move, Schedule, Setup
from pytest_vllm_guards.findings.schedules import flags
from pytest_vllm_guards.simulation.setups import sized
from pytest_vllm_guards.targets.vllm import VllmTarget

HOST = {"offload_bytes": 20 * PAGE}
SETUPS = [
    {},
    {"block_size": 2, "step_tokens": 12, "draft_length": 3, "chunk": 5, "priorities": True},
    {"async_scheduling": True, "async_depth": 3, "overcommit": True, "seats": 3, "stages": 2},
    {"state": True, "checkpoints": True, "shared_checkpoints": True, "match_unit": 2},
    {"window": 5, "retention": None, "drafter_cache": True, "draft_length": 2, "encoder_cache": 8},
    {"window": 5, "retention": 16, "drafter_cache": True, "draft_length": 2, "drafter_window": 4},
    HOST,
    HOST | {"offload_chunk": 2, "offload_output": True, "offload_policy": "arc"},
    HOST | {"sync_loads": True, "loads_at_once": 1, "recompute": True},
]
OF_THE_STAND_INS = ("model", "enforce_eager", "worker_cls", "skip_tokenizer_init")


def settings_of(core):
    """As the engine has resolved them, so that a default counts too."""
    config, drafts = core.config, core.config.speculative_config
    core.renew(images=False)
    found = {
        "context": config.model_config.max_model_len,
        "stages": config.parallel_config.pipeline_parallel_size,
        "drafts": drafts and (drafts.method, drafts.num_speculative_tokens),
    }
    for part in (config.scheduler_config, config.cache_config):
        found |= {it.name: getattr(part, it.name) for it in dataclasses.fields(part)}
    if connector := core.engine.scheduler.get_kv_connector():
        side = connector.connector_scheduler
        found["offloading"] = repr(side.config), type(side.manager._policy)
        found["host"] = config.kv_transfer_config.kv_connector_extra_config["cpu_bytes_to_use"]
        found["failures"] = config.kv_transfer_config.kv_load_failure_policy
    return found


def main():
    from vllm import EngineArgs
    from vllm.entrypoints.cli.serve import make_arg_parser
    from vllm.utils.argparse_utils import FlexibleArgumentParser

    from pytest_vllm_guards.targets.vllm import stepping_flags, switches
    from pytest_vllm_guards.targets.vllm.compat.cores import Core
    from pytest_vllm_guards.targets.vllm.frontends import core

    engine = Description(
        name="vllm",
        version="",
        capabilities=(),
        stepping_flags=stepping_flags.FLAGS,
        stepping_switches=switches.offered(),
    )
    parser, given = make_arg_parser(FlexibleArgumentParser()), {}
    usual = vars(parser.parse_args([]))
    names = {each.name for each in dataclasses.fields(EngineArgs)}
    core.Core = lambda arguments: given.update(arguments) or Core(arguments)
    for fields in [*SETUPS, *({"switch": each} for each in switches.ARGUMENTS)]:
        setup = sized(Setup(core_only=True, **fields), 2)
        schedule = Schedule((Move("send", Ask("A", "a")),), setup)
        stepped = settings_of(core.SteppedCore(schedule, {})._made)
        words = " ".join(flags(schedule, engine)).replace("DRAFTER", given["model"])
        parsed = vars(parser.parse_args(shlex.split(words)))
        passed = {name: it for name, it in parsed.items() if name in names and it != usual[name]}
        served = settings_of(Core(passed | {each: given[each] for each in OF_THE_STAND_INS}))
        differences = {
            name: (it, served[name]) for name, it in stepped.items() if it != served[name]
        }
        assert not differences, (words, differences)


if __name__ == "__main__":
    VllmTarget().prepare()
    main()
