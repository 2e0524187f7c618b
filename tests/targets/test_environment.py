import os
import shutil
import zipfile
from pathlib import Path

import pytest

from pytest_vllm_guards.cli import main
from pytest_vllm_guards.targets import environment
from pytest_vllm_guards.targets.environment import cpu_requirements, device_variables


def test_gpu_packages_and_extras_are_left_out():
    declared = [
        "numpy",
        "torch==2.14.0",
        "nvidia-cutlass-dsl[cu13]==4.8.0",
        "PyNvVideoCodec>=2",
        "sglang-kernel==0.5",
        "sgl-deep-gemm",
        "fastapi[standard]>=0.133",
        'six; python_version > "3"',
        'old; python_version < "3"',
        'pandas; extra == "bench"',
    ]
    assert cpu_requirements(declared) == ["numpy", "fastapi[standard]>=0.133", "six"]


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ([], "was not made by"),
        (["--torch", "new"], "takes a version"),
        (["--torch-index", "cpu"], "takes an address"),
    ],
)
def test_bad_input_leaves_the_folder_alone(tmp_path, capsys, extra, message):
    (tmp_path / "mine.txt").write_text("kept")
    assert main(["env", str(tmp_path), "vllm", *extra]) == 2
    assert message in capsys.readouterr().err
    assert [each.name for each in tmp_path.iterdir()] == ["mine.txt"]


@pytest.mark.parametrize(
    "requirement",
    [
        "aphrodite-engine==0.24.1",
        "../aphrodite-engine/",
        "dist/aphrodite_engine-0.24.1.tar.gz",
        "git+file:///forks/aphrodite-engine.git@main",
        "aphrodite-engine[extra] @ file:///forks/engine.zip",
    ],
)
def test_a_renamed_forks_variable_follows_from_its_name(requirement):
    variables = device_variables(requirement)
    assert variables["APHRODITE_TARGET_DEVICE"] == variables["VLLM_TARGET_DEVICE"] == "empty"


def test_an_environment_names_the_target_for_its_engine(tmp_path):
    assert environment.target_in(tmp_path) == "vllm"
    (tmp_path / "lib/python3.11/site-packages/sglang/srt").mkdir(parents=True)
    assert environment.target_in(tmp_path) == "sglang"


def wheel(folder, name, version, *requires):
    folder.mkdir(parents=True, exist_ok=True)
    file, info = folder / f"{name}-{version}-py3-none-any.whl", f"{name}-{version}.dist-info"
    fields = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    fields += (f"Requires-Dist: {each}" for each in requires)
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(f"{info}/METADATA", "\n".join(fields))
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        archive.writestr(f"{info}/RECORD", "")
    return file


@pytest.fixture
def lent_pip(monkeypatch):
    """Installing and compiling pip would take most of the time, so environments link to ours."""
    run, pip = environment._run, pytest.importorskip("pip")

    def quicker(step, command, *more):
        if command[1:3] != ["-m", "venv"]:
            return run(step, command, *more)
        run(step, [*command, "--without-pip"])
        link = next(Path(command[-1]).glob("lib/python*/site-packages")) / "pip"
        if not link.exists():
            link.symlink_to(Path(pip.__file__).parent)

    monkeypatch.setattr(environment, "_run", quicker)


@pytest.mark.usefixtures("lent_pip")
def test_an_environment_from_local_indexes(tmp_path, monkeypatch, capsys):
    def env(requirement, *flags):
        code = main(["env", str(tmp_path / "env"), str(requirement), *flags])
        return code, "".join(capsys.readouterr())

    def index(name, *wheels):
        for project, *details in wheels:
            file = wheel(tmp_path / name / project, project, *details)
            (file.parent / "index.html").write_text(f'<a href="{file.name}">{file.name}</a>')
        return (tmp_path / name).as_uri()

    usual = [("torch", "2.13.0", "nvidia-cublas"), ("triton", "1")]
    monkeypatch.setattr(environment, "TRITON", "triton")
    for name in ("FIND_LINKS", "EXTRA_INDEX_URL", "CONSTRAINT"):
        monkeypatch.delenv(f"PIP_{name}", raising=False)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_INDEX_URL", index("usual", *usual, ("acme", "1", "torch==2.14.0")))
    cpu = ["--torch", "2.13.0+cpu", "--torch-index", index("cpu", ("torch", "2.13.0+cpu"))]

    code, output = env("acme==1", *cpu[:2])
    assert (code, "with --torch-index" in output) == (2, True)
    assert not list(tmp_path.glob("env/lib/*/site-packages/torch*"))

    for words in ("compile bytecode", "already holds"):
        code, output = env("acme==1", *cpu)
        assert (code, words in output, "CUDA" in output) == (0, True, False), output
        assert "acme 1 asks for torch==2.14.0, and torch 2.13.0+cpu is installed" in output

    source = tmp_path / "source"
    source.mkdir()
    (source / "pyproject.toml").write_text(
        '[build-system]\nrequires = []\nbuild-backend = "setup"\nbackend-path = ["."]'
    )
    (source / "setup.py").write_text(
        'import os\nraise SystemExit("no cargo for " + os.environ["ACME_TARGET_DEVICE"])'
    )
    code, output = env(source, *cpu)
    assert (code, "no cargo for empty" in output, "Rust or C++" in output) == (2, True, True)


@pytest.mark.parametrize(
    ("pin", "torch", "note"),
    [
        ("torch==2.13.0", ["2.13.0+cpu"], ""),
        ("torch==2.13.0+cu130", ["2.13.0+cpu"], ""),
        ('torch==2.9.0; python_version < "3"', ["2.13.0"], ""),
        ("torch>=2.14", ["2.13.0"], "asks for torch>=2.14"),
        ("torch", ["2.13.0", "nvidia-cublas"], "is a CUDA build"),
    ],
)
def test_a_note_on_torch(tmp_path, capsys, pin, torch, note):
    for file in (wheel(tmp_path, "acme", "1", pin), wheel(tmp_path, "torch", *torch)):
        shutil.unpack_archive(file, tmp_path / "lib/python3/site-packages", "zip")
    environment._print_notes(tmp_path, "acme")
    output = capsys.readouterr().out
    assert note in output if note else not output
