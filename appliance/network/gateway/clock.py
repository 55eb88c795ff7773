"""The agent's deadline, which a provider's outage or an operator's pause can put off."""

import asyncio


class Clock:
    def __init__(self, seconds: float, most_lost_sec: float) -> None:
        self.seconds = seconds
        self.lost_sec = 0.0
        self.has_run_out: asyncio.Future[None] = asyncio.Future()
        self._most_lost = most_lost_sec
        self._loop = asyncio.get_running_loop()
        self._started = self._stopped_until = self._loop.time()
        self._held_at: float | None = None
        self._is_closed = False
        self._alarm: asyncio.TimerHandle | None = None
        self._move_alarm()

    @property
    def elapsed_sec(self) -> float:
        return max(0.0, (self._held_at or self._loop.time()) - self._started - self.lost_sec)

    def hold(self) -> None:
        self._held_at = self._loop.time()
        self._move_alarm()

    def release(self) -> None:
        now = self._loop.time()
        self._started += now - (self._held_at or now)
        self._held_at = None
        self._move_alarm()

    def restart(self) -> None:
        self._started = self._held_at or self._loop.time()
        self._move_alarm()

    def stop(self, since: float, until: float) -> float:
        """Leave a span of monotonic time uncounted. Returns how much of it had been counted."""
        span = until - max(since, self._stopped_until)
        granted = max(0.0, min(span, self._most_lost - self.lost_sec))
        self._stopped_until = max(until, self._stopped_until)
        self.lost_sec += granted
        self._move_alarm()
        return granted

    def count(self, seconds: float) -> None:
        """Count time after all."""
        self.lost_sec -= seconds
        self._move_alarm()

    def close(self) -> None:
        self._is_closed = True
        self._move_alarm()

    def _move_alarm(self) -> None:
        if self._alarm:
            self._alarm.cancel()
        if not (self.has_run_out.done() or self._is_closed or self._held_at):
            deadline = self._started + self.seconds + self.lost_sec
            self._alarm = self._loop.call_at(deadline, self.has_run_out.set_result, None)
