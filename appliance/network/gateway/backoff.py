"""How long to wait for a provider that is failing, and when to stop waiting."""

import random
import time

_FIRST_SEC = 0.5
_LONGEST_SEC = 30


class Backoff:
    """An outage lasts from its first failure until any call succeeds."""

    def __init__(self, patience_sec: float) -> None:
        self._patience = patience_sec
        self._since: float | None = None
        self._step = _FIRST_SEC

    def reset(self) -> None:
        self._since, self._step = None, _FIRST_SEC

    def delay(self, attempted_at: float, retry_after: float | None) -> float | None:
        """Seconds until the next attempt, or None if the patience would not last."""
        now = time.monotonic()
        self._since = self._since or attempted_at
        delay = max(retry_after or 0, self._step * random.uniform(0.75, 1))
        self._step = min(2 * self._step, _LONGEST_SEC)
        return delay if now + delay - self._since <= self._patience else None
