"""Temporary directories that do not outlive their process, even after `kill -9`."""

import secrets
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from appliance.host import locks
from appliance.host.account import Account


class Workspace:
    def __init__(self, root: Path, account: Account) -> None:
        self.root = root
        self.account = account

    @contextmanager
    def directory(self) -> Iterator[Path]:
        path = self.root / secrets.token_hex(6)
        with ExitStack() as stack:
            with locks.shared(self.root):
                path.mkdir()
                stack.enter_context(locks.shared(path))
            stack.callback(shutil.rmtree, path, ignore_errors=True)
            yield self.account.share(path)

    def sweep(self) -> None:
        """Remove what dead processes left."""
        with locks.exclusive(self.root):
            for path in self.root.iterdir():
                with locks.if_free(path) as abandoned:
                    if abandoned:
                        shutil.rmtree(path, ignore_errors=True)
