"""Harbor tasks for tests: the fixtures, and changed copies of them."""

import shutil
import textwrap
from pathlib import Path

FIXTURES = Path(__file__).parents[1] / "fixtures/harbor"
SMALL = "[environment]\nmemory_mb = 768\n"
STUB_DNS = {"PYTHONPATH": str(Path(__file__).with_name("resolver")), "no_proxy": "*"}


def changed(folder, files, fixture="plain"):
    """A copy of a fixture, with the given files put in (or, for None, left out)."""
    shutil.copytree(FIXTURES.parent / fixture if fixture == "yaml" else FIXTURES / fixture, folder)
    for name, text in files.items():
        path = folder / name
        if text is None:
            (shutil.rmtree if path.is_dir() else Path.unlink)(path)
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(textwrap.dedent(text))
    return folder
