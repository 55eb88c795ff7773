"""The names of images in registries, as Docker reads them."""

import re
from typing import NamedTuple, Self

from appliance.errors import BuildError

_HUB = "docker.io"
_NAME = re.compile(r"(?P<path>\w[\w./:-]*?)(?::(?P<tag>\w[\w.-]*))?(?:@(?P<digest>\w+:[\da-f]+))?")
_ON_THIS_HOST = re.compile(r"(localhost|127(\.\d+){3})(:\d+)?")


class Reference(NamedTuple):
    registry: str
    repository: str
    tag: str
    digest: str | None

    @classmethod
    def parse(cls, written: str) -> Self:
        if not (name := _NAME.fullmatch(written)):
            raise BuildError(f"{written!r:.200} is not the name of an image")
        registry, slash, repository = name["path"].partition("/")
        if not (slash and (registry == "localhost" or {".", ":"} & set(registry))):
            registry, repository = _HUB, name["path"]
        registry = registry.lower().removeprefix("index.")
        if registry == _HUB:
            repository = repository.removeprefix("library/")
        return cls(registry, repository, name["tag"] or "latest", name["digest"])

    @property
    def path(self) -> str:
        """As people write it."""
        return self.repository if self.registry == _HUB else f"{self.registry}/{self.repository}"

    @property
    def is_on_this_host(self) -> bool:
        """Such a registry may speak plain HTTP."""
        return bool(_ON_THIS_HOST.fullmatch(self.registry))

    @property
    def url(self) -> str:
        return f"docker://{self.registry}/{self.repository}{self._version}"

    @property
    def _version(self) -> str:
        return f"@{self.digest}" if self.digest else f":{self.tag}"

    def __str__(self) -> str:
        return self.path + self._version
