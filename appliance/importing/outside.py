"""The network of a machine that belongs to no episode. It is filtered as an episode's is."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from appliance import limits
from appliance.imaging.buildah import Log
from appliance.importing.workshop import Means
from appliance.network.dialing import Dialer
from appliance.network.egress import Egress
from appliance.network.reach import Reach
from appliance.records.events import Event, EventLog
from appliance.taskspec.hosts import HostList
from appliance.taskspec.model import Network


@contextmanager
def egress(means: Means, network: Network, log: Log, also: Sequence[str] = ()) -> Iterator[Egress]:
    """What it could not reach is told to `log`. `also` are further hosts of the lab's."""

    def tell(event: Event) -> None:
        if reason := event.fields.get("reason"):
            log(f"no connection to {event.fields['host']}: {reason}\n".encode())

    reach = Reach(network, HostList([*means.policy.rules.network.lab_hosts, *also]))
    with means.state.workspace.directory() as folder:
        events = EventLog(folder, "image", tell, limits.GIB)
        yield Egress(Dialer(reach, True), events.network)
