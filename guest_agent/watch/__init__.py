"""Watch a grader for the agent's hand in it. `docs/security.md` states the rules.

A file is the agent's if it has changed since the agent began, a time that nothing in the task can
set, and the grader did not write it.
"""
