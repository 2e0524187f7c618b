# Add this step to .buildkite/pipeline.yml in a fork of vLLM, with its baseline at the root.
steps:
  - label: vllm-guards
    timeout_in_minutes: 30
    env:
      KIT: ./third_party/pytest-vllm-guards # A submodule, or whatever else pip can install.
      BASE: vllm==0.36.0 # The release that the fork is based on.
      TORCH: 2.13.0+cpu # With +cpu, pip cannot fall back on a CUDA build.
      TORCH_INDEX: "" # Write PyTorch's index of CPU builds here, or a mirror of it.
    # The environment lies outside the checkout, so an agent keeps it between builds.
    command: |
      engine="$$HOME/.cache/vllm-guards/$${BASE/==/-}-torch-$$TORCH"
      mkdir -p "$$(dirname "$$engine")"
      python3 -m venv .guards
      .guards/bin/pip install "$$KIT"
      flock "$$engine.lock" .guards/bin/vllm-guards env "$$engine" "$$BASE" \
        --torch "$$TORCH" --torch-index "$$TORCH_INDEX"
      # The base has findings of its own, so exit code 1 is no failure here.
      .guards/bin/pytest -q --tb=no --vllm-guards-target=vllm \
        --vllm-guards-python="$$engine/bin/python" \
        --vllm-guards-report=vllm-guards-base.json || [ $$? = 1 ]
      status=0
      PYTHONPATH="$$PWD" .guards/bin/pytest --vllm-guards-target=vllm \
        --vllm-guards-python="$$engine/bin/python" \
        --vllm-guards-baseline=vllm-guards.toml \
        --vllm-guards-report=vllm-guards.json || status=$$?
      .guards/bin/vllm-guards render vllm-guards.json -o vllm-guards.html
      .guards/bin/vllm-guards render vllm-guards.json -o vllm-guards.md
      .guards/bin/vllm-guards diff vllm-guards-base.json vllm-guards.json -o vllm-guards-diff.md
      cat vllm-guards-diff.md vllm-guards.md | buildkite-agent annotate --context vllm-guards
      exit "$$status"
    artifact_paths:
      - vllm-guards.json
      - vllm-guards-base.json
      - vllm-guards.html
