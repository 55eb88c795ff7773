"""What a grader imports: `write` or `Verification` for its result, and `checks`.

Every verify stage pays for this import, often under emulation. The package therefore does
without `typing` and `pathlib`, and each check imports the heavy modules that only it needs.
"""

from . import checks
from .errors import ConfigurationError, EvidenceError, JudgeError, VerificationError
from .result import write
from .values import AggregateResult, CheckResult, CriterionResult, EvidenceReference
from .verification import Verification

__all__ = [
    "AggregateResult",
    "CheckResult",
    "ConfigurationError",
    "CriterionResult",
    "EvidenceError",
    "EvidenceReference",
    "JudgeError",
    "Verification",
    "VerificationError",
    "checks",
    "write",
]
