import pytest

from pytest_vllm_guards.cli import main
from pytest_vllm_guards.targets.environment import cpu_requirements


def test_gpu_packages_and_extras_are_left_out():
    declared = [
        "numpy",
        "torch==2.14.0",
        "nvidia-cutlass-dsl[cu13]==4.8.0",
        "PyNvVideoCodec>=2",
        "fastapi[standard]>=0.133",
        'six; python_version > "3"',
        'old; python_version < "3"',
        'pandas; extra == "bench"',
    ]
    assert cpu_requirements(declared) == ["numpy", "fastapi[standard]>=0.133", "six"]


@pytest.mark.parametrize(
    ("extra", "message"), [([], "was not made by"), (["--torch", "new"], "takes a version")]
)
def test_bad_input_leaves_the_folder_alone(tmp_path, capsys, extra, message):
    (tmp_path / "mine.txt").write_text("kept")
    assert main(["env", str(tmp_path), "vllm", *extra]) == 2
    assert message in capsys.readouterr().err
    assert [each.name for each in tmp_path.iterdir()] == ["mine.txt"]
