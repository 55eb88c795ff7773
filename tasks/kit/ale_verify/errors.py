"""Whose fault it is: the grader's, which raises, or the agent's, which scores 0."""


class VerificationError(Exception):
    """The base of this package's errors."""


class ConfigurationError(VerificationError, ValueError):
    """The grader passed something invalid."""


class JudgeError(VerificationError):
    """The grader asked a model to judge."""


class EvidenceError(VerificationError):
    """The agent's output is missing or malformed. A check turns this into a score of 0."""
