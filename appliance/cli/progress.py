"""Show work as it happens, on standard error: a live view in a terminal, plain lines elsewhere."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from appliance.cli.output import say
from appliance.records.events import Event, Listener


class _Lines:
    def __init__(self) -> None:
        self._building: str | None = None

    def __call__(self, event: Event) -> None:
        fields = event.fields
        if event.kind == "phase_finished":
            took = f"{fields['duration_ms'] / 1000:.1f} s"
            say(f"{event.episode_id}  {event.phase:<9}  {fields['outcome']} in {took}", err=True)
        elif event.kind == "waiting":
            say(f"waiting for {fields['for']}", err=True)
        elif event.kind == "build_output" and fields["image"] != self._building:
            self._building = fields["image"]
            say(f"building the image of {self._building}", err=True)


@contextmanager
def show_progress() -> Iterator[Listener]:
    if sys.stderr.isatty():
        from appliance.cli.live import LiveView

        with LiveView() as view:
            yield view.update_from
    else:
        yield _Lines()
