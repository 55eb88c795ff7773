"""Writing the result where the engine collects it."""
# ruff: noqa: PTH103, PTH105, PTH118, PTH123 (pathlib is slow to import)

import json
import os
from collections.abc import Mapping

from .errors import ConfigurationError

_OUTPUT = "C:\\logs\\verifier" if os.name == "nt" else "/logs/verifier"


def write(result: Mapping[str, object], *, directory: str | os.PathLike[str] = _OUTPUT) -> None:
    """Record a result that has a `reward` from 0 to 1. The last call wins."""
    if not isinstance(result, Mapping) or "reward" not in result:
        raise ConfigurationError('the result must be a dict with a "reward"')
    reward = _rounded(result["reward"])
    try:
        verification = json.dumps({**result, "reward": reward}, indent=2, allow_nan=False)
    except (TypeError, ValueError) as problem:
        raise ConfigurationError(f"the result is not JSON: {problem}") from None
    os.makedirs(directory, exist_ok=True)
    replace_file(os.path.join(directory, "verification.json"), verification)
    replace_file(os.path.join(directory, "reward.json"), json.dumps({"reward": reward}))


def _rounded(reward: object) -> float:
    from decimal import ROUND_HALF_UP, Decimal

    if isinstance(reward, bool) or not isinstance(reward, int | float) or not 0 <= reward <= 1:
        raise ConfigurationError(f"the reward must be a number from 0 to 1, not {reward!r}")
    # By its decimal digits: as a binary fraction, 0.995 lies below the half.
    return float(Decimal(str(float(reward))).quantize(Decimal("0.01"), ROUND_HALF_UP))


def replace_file(path: str, text: str) -> None:
    draft = f"{path}.{os.getpid()}"
    with open(draft, "w", encoding="ascii") as file:
        file.write(text + "\n")
    os.replace(draft, path)
