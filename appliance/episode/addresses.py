"""The names and addresses by which an environment's machines know each other."""

from appliance.taskspec.model import Environment
from appliance.vm.machine import PLAIN, Persona
from guest_agent import wire


def address_of(member: Environment, group: Environment) -> str:
    return f"{wire.SUBNET}.{2 + [each.name for each in group.members].index(member.name)}"


def names_of(member: Environment) -> tuple[str, ...]:
    return member.name, *(member.container.aliases if member.container else ())


def persona_of(member: Environment, group: Environment) -> Persona:
    if not member.container:
        return PLAIN
    hostname = (member.container.hostname or member.name)[:63]
    hosts = ["127.0.0.1\tlocalhost", "::1\tlocalhost ip6-localhost ip6-loopback"]
    hosts += [f"{address_of(each, group)}\t{' '.join(names_of(each))}" for each in group.members]
    files = {
        "/etc/hosts": "\n".join([*hosts, ""]),
        "/etc/hostname": f"{hostname}\n",
        "/etc/resolv.conf": f"nameserver {wire.RESOLVER}\noptions timeout:15\n",
    }
    return Persona(hostname, files, member.cpus if member.cpus % 1 else None)
