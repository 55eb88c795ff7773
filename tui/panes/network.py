"""Each decision of the egress proxy, and each call to the model."""

from textual.app import ComposeResult

from appliance import api
from appliance.text import brief
from tui import cells
from tui.cells import plain
from tui.panes.base import Pane
from tui.table import Column, Table

_STYLES = {
    "allowed": cells.GOOD,
    "forwarded": cells.GOOD,
    "denied": cells.BAD,
    "refused": cells.BAD,
}


def _decision(line: api.Json) -> str:
    return str(line.get("decision") or line["disposition"])


def _target(line: api.Json) -> str:
    return str(line.get("model") or f"{line['host']}:{line.get('port') or ''}".rstrip(":"))


def _detail(line: api.Json) -> str:
    reasons = (
        line.get(key) for key in ("reason", "refusal_reason", "refusal_limit", "upstream_error")
    )
    if why := next(filter(None, reasons), None):
        return str(why)
    if line["kind"] == "call":
        sent, got = brief(line.get("input_tokens")), brief(line.get("output_tokens"))
        return f"{sent} in, {got} out, {line['latency_ms']} ms"
    moved = (
        f", {brief(line['sent_bytes'])}B up, {brief(line['received_bytes'])}B down"
        if "sent_bytes" in line
        else ""
    )
    return f"{line['address']}{moved}"


_COLUMNS: list[Column[api.Json]] = [
    Column(
        "UTC",
        8,
        lambda line: plain(line["timestamp"][11:19], cells.DIM),
        lambda line: line["timestamp"],
    ),
    Column("PHASE", 6, lambda line: plain(line["phase"] or ""), lambda line: line["phase"] or ""),
    Column(
        "DECISION",
        11,
        lambda line: plain(_decision(line), _STYLES.get(_decision(line), cells.WARN)),
        _decision,
    ),
    Column("TO", 18, lambda line: plain(_target(line)), _target, grows=1),
    Column("", 20, lambda line: plain(_detail(line), cells.DIM), grows=2),
]


class Network(Pane):
    def __init__(self, stored: api.Stored) -> None:
        super().__init__(stored)
        self._traces = [
            api.TraceReader(stored.folder / name)
            for name in (api.events.NETWORK, api.events.TRANSPORT)
        ]
        self._lines: list[api.Json] = []
        self._open: dict[int, api.Json] = {}
        self._table = Table(_COLUMNS, id)
        self._table.if_empty = "The machine has tried to reach nothing."

    def compose(self) -> ComposeResult:
        yield self._table

    def catch_up(self, row: api.EpisodeRow) -> None:
        news = sorted(
            (line for trace in self._traces for line in trace.news()),
            key=lambda line: line["timestamp"],
        )
        for line in news:
            if line["kind"] == "connection_closed":
                self._open.pop(line["connection"], {}).update(
                    {key: line[key] for key in ("sent_bytes", "received_bytes")}
                )
                continue
            self._lines.append(line)
            if line.get("decision") == "allowed":
                self._open[line["connection"]] = line
        if news:
            self._table.show(self._lines)
