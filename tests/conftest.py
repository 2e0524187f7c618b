import os

import hypothesis
import pytest
from harness import Project

# NumPy would start threads in each of the many short processes.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

hypothesis.settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
hypothesis.settings.load_profile("seeded")


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)
