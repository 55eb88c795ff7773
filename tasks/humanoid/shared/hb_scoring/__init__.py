"""The rewards, and all that uses them. None of this is ever in an agent's machine."""
