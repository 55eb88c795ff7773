"""The closed loop: a simulation on one side of a pipe, a controller on the other.

Grading runs this package and the agent gets a copy to practise with, so the two cannot drift
apart. It therefore imports nothing from outside itself and knows nothing of scoring.
"""
