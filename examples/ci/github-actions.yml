# Save as .github/workflows/vllm-guards.yml in a fork of vLLM, with its baseline at the root.
name: vllm-guards

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

env:
  KIT: ./third_party/pytest-vllm-guards # A submodule, or whatever else pip can install.
  BASE: vllm==0.36.0 # The release that the fork is based on.
  TORCH: 2.13.0+cpu # With +cpu, pip cannot fall back on a CUDA build.
  # Write PyTorch's index of CPU builds here, or a mirror of it. A repository variable would be
  # empty in a pull request from a fork.
  TORCH_INDEX: ""

jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          submodules: true
          persist-credentials: false
      - uses: actions/setup-python@v5
        id: python
        with:
          python-version: "3.11"
      - name: Install the kit
        run: pip install "$KIT"

      # Restored and saved apart, so that a red gate still fills the cache.
      - uses: actions/cache/restore@v4
        id: engine
        with:
          path: .engines/base
          key: engine-${{ runner.os }}-${{ runner.arch }}-${{ steps.python.outputs.python-version }}-${{ env.BASE }}-${{ env.TORCH }}
      - name: Make the engine's environment
        run: vllm-guards env .engines/base "$BASE" --torch "$TORCH" --torch-index "$TORCH_INDEX"
      - uses: actions/cache/save@v4
        if: steps.engine.outputs.cache-hit != 'true'
        with:
          path: .engines/base
          key: ${{ steps.engine.outputs.cache-primary-key }}

      # The base has findings of its own, so exit code 1 is no failure here.
      - name: Run the guards on the base
        run: >-
          pytest -q --tb=no --vllm-guards-target=vllm
          --vllm-guards-python=.engines/base/bin/python
          --vllm-guards-report=vllm-guards-base.json || [ $? = 1 ]

      - name: Run the guards
        run: >-
          PYTHONPATH="$PWD" pytest --vllm-guards-target=vllm
          --vllm-guards-python=.engines/base/bin/python
          --vllm-guards-baseline=vllm-guards.toml
          --vllm-guards-report=vllm-guards.json

      - name: Show the results
        if: ${{ !cancelled() && hashFiles('vllm-guards.json') != '' }}
        run: |
          vllm-guards render vllm-guards.json -o vllm-guards.html
          vllm-guards render vllm-guards.json -o vllm-guards.md
          vllm-guards diff vllm-guards-base.json vllm-guards.json -o vllm-guards-diff.md
          cat vllm-guards-diff.md vllm-guards.md >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: vllm-guards
          path: |
            vllm-guards.json
            vllm-guards-base.json
            vllm-guards.html
