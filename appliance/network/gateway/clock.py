"""The agent's deadline, which a provider's outage can put off."""

import asyncio


class Clock:
    def __init__(self, seconds: float, most_lost_sec: float) -> None:
        self.seconds = seconds
        self.lost_sec = 0.0
        self.has_run_out: asyncio.Future[None] = asyncio.Future()
        self._most_lost = most_lost_sec
        self._loop = asyncio.get_running_loop()
        self._started = self._stopped_until = self._loop.time()
        self._alarm = self._set_alarm()

    def restart(self) -> None:
        self._started = self._loop.time()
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
        self._alarm.cancel()

    def _set_alarm(self) -> asyncio.TimerHandle:
        deadline = self._started + self.seconds + self.lost_sec
        return self._loop.call_at(deadline, self.has_run_out.set_result, None)

    def _move_alarm(self) -> None:
        if not (self.has_run_out.done() or self._alarm.cancelled()):
            self._alarm.cancel()
            self._alarm = self._set_alarm()
