FROM ale-base
RUN install --directory --owner=user --group=user /home/user/submission
