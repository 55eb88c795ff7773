FROM ale-mujoco
RUN install --directory --owner=user --group=user /home/user/submission
