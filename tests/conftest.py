import os
from pathlib import Path

import pytest

os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.update(GLOO_SOCKET_IFNAME="lo", WANDB_MODE="offline", WANDB_ERROR_REPORTING="false")
# TRL would otherwise report each trainer to the Hub.
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"


@pytest.fixture(scope="session")
def benchmark_files():
    """The folder of real benchmark files, which the repository does not ship."""
    if not (folder := os.environ.get("RFT_TEST_DATA")):
        pytest.skip("no benchmark files: set RFT_TEST_DATA to their folder")
    return Path(folder)


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    from tiny import save_tiny_model

    return save_tiny_model(tmp_path_factory.mktemp("tiny-model"))
