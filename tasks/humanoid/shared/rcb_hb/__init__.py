"""HumanoidBench's simulator, without its rewards.

    from rcb_hb import Session

    session = Session("stair")                     # at the task's one starting state
    with session.recording() as recorded:
        observation, _, done = session.step(action)
    session.replay(recorded.actions)               # from the start, as the verifier will
    session.save_trajectory(recorded.actions, "/home/user/output/trajectory.npz")
    session.render_video(recorded.actions, "try.mp4")

An action has a target for each servo, from -1 (its lowest angle) to 1 (its highest), and lasts
0.02 s. `session.model` and `session.data` are MuJoCo's own, to read or to search with, but only the
actions are handed in: a replay starts from the same state, and knows of nothing else that was set.
"""

from rcb_hb.session import Session

__all__ = ["Session"]
