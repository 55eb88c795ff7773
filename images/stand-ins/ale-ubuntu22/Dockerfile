# ALE's container base, without its desktop.
FROM python:3.12-slim-bookworm
ENV DEBIAN_FRONTEND=noninteractive
RUN apt-get update \
    && apt-get install --yes --no-install-recommends curl git procps psmisc python3 wget \
    && rm -rf /var/lib/apt/lists/* \
    && pip install --no-cache-dir pillow python-xlib \
    && useradd --uid 1000 --create-home --shell /bin/bash user
ENV HOME=/home/user
