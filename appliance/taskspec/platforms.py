"""The robotics benchmark's platforms. Its rules apply to the tasks that name one."""

PLATFORMS = (
    *("arm", "hand", "quadruped", "humanoid", "uav", "ground"),
    *("underwater", "space", "soft", "surgical", "swarm"),
)
