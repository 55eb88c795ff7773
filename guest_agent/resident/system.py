"""What differs between Linux and Windows, under one set of names."""

import sys

if sys.platform == "win32":
    from guest_agent.resident.windows.files import FILES, flush, protect, remove
    from guest_agent.resident.windows.processes import Tree
else:
    from guest_agent.archive import remove
    from guest_agent.resident.linux.system import FILES, Tree, flush, protect

__all__ = ["FILES", "Tree", "flush", "protect", "remove"]
