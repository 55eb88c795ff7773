"""How much a check reads, and how long it waits."""

import math
import os

from .errors import ConfigurationError

MAX_BYTES = 16 << 20
MAX_DATABASE_BYTES = 256 << 20
QUERY_TIMEOUT_S = 10


def scaled(seconds: float) -> float:
    """A native machine's allowance, stretched to this machine's speed."""
    if not 0 < seconds < math.inf:
        raise ConfigurationError(f"a timeout must be a positive number, not {seconds}")
    return seconds * float(os.environ.get("ALE_TIME_FACTOR", 1))
