"""A gateway as an episode would open it, on a loopback port and with no machine."""

from contextlib import asynccontextmanager, closing
from dataclasses import dataclass
from functools import partial

import aiohttp

from appliance import limits
from appliance.network.dialects import DIALECTS
from appliance.network.gateway import server
from appliance.network.gateway.clock import Clock
from appliance.network.gateway.gateway import Gateway, Terms
from appliance.network.gateway.meter import Meter
from appliance.network.gateway.provider import Provider
from appliance.network.gateway.upstream import Upstream
from appliance.records.events import EventLog
from appliance.records.runlock import AgentIdentity, Budget
from appliance.records.trajectory import Trajectory
from tests.network.conftest import listening

MESSAGES = {"model": "any", "stream": True, "messages": [{"role": "user", "content": "Hello"}]}


@dataclass
class Running:
    gateway: Gateway
    clock: Clock
    trajectory: Trajectory
    url: str
    http: aiohttp.ClientSession

    def post(self, body=MESSAGES, path="/v1/messages", **headers):
        headers = {"x-api-key": self.gateway.token} | headers
        return self.http.post(self.url + path, json=body, headers=headers)

    async def ask(self, *arguments, **headers):
        async with self.post(*arguments, **headers) as response:
            return response.status, await response.text()


@asynccontextmanager
async def open_gateway(
    model,
    folder,
    dialect="anthropic",
    *,
    web=False,
    outage_sec=30,
    price=None,
    room=limits.MIB,
    **budget,
):
    spoken = DIALECTS[dialect]
    provider = Provider(model.model, spoken, model.url + spoken.version, "KEY", model.key)
    events = EventLog(folder, "episode", lambda _: None, 64 * limits.MIB)
    agent = AgentIdentity(harness="test", version="1", model=model.model)
    trajectory = Trajectory(folder, agent, "The instruction.", events, room)
    async with Upstream(provider) as upstream, aiohttp.ClientSession() as http:
        with closing(Clock(60, most_lost_sec=60)) as clock:
            meter, terms = Meter(Budget(**budget), price), Terms(web, outage_sec, clock)
            gateway = Gateway(upstream, meter, terms, events.transport, trajectory)
            async with listening(partial(server.serve, gateway)) as port:
                yield Running(gateway, clock, trajectory, f"http://127.0.0.1:{port}", http)
