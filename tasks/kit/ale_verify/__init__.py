"""What a grader imports: `write` for its result, and `checks` on what the agent left.

Every verify stage pays for this import, often under emulation. The package therefore does
without `typing` and `pathlib`, and each check imports the heavy modules that only it needs.
"""

from . import checks
from .errors import ConfigurationError, EvidenceError, VerificationError
from .result import write

__all__ = ["ConfigurationError", "EvidenceError", "VerificationError", "checks", "write"]
