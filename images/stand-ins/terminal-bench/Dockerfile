ARG BASE
FROM $BASE
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes asciinema tmux \
    && rm -rf /var/lib/apt/lists/*
WORKDIR /app
