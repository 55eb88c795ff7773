import pytest

from appliance.host.state import VARIABLE
from tests.humanoid.staging import DATA


@pytest.fixture(scope="session")
def state_dir(tmp_path_factory):
    if not DATA.exists():
        pytest.skip(f"HumanoidBench's scenes are not in {DATA}")
    return tmp_path_factory.mktemp("state")


@pytest.fixture(autouse=True)
def own_state(state_dir, monkeypatch):
    monkeypatch.setenv(VARIABLE, str(state_dir))
