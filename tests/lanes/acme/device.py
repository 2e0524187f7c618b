"""The platform of the made-up vendor."""

from pytest_vllm_guards.targets.vllm.workers.platform import StandInPlatform


class Platform(StandInPlatform):
    @classmethod
    def check_and_update_config(cls, config):
        if config.parallel_config.worker_cls == "auto":
            config.parallel_config.worker_cls = "acme.worker.Worker"
