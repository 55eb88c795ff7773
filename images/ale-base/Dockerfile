# Debian 13 with Python, and the account that agents work as.
FROM scratch
ADD rootfs.tar /
COPY apt.conf /etc/apt/apt.conf.d/90ale
ENV PATH=/opt/venv/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin \
    LANG=C.UTF-8 \
    DEBIAN_FRONTEND=noninteractive
# The venv lets a task's Dockerfile use pip, and still sees Python packages from apt.
RUN useradd --uid 1000 --create-home --shell /bin/bash user \
    && python3 -m venv --system-site-packages /opt/venv
