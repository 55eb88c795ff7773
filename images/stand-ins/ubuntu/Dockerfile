# The Debian of the same age, whose packages have nearly the same names.
ARG SUITE
FROM debian:$SUITE
ARG SUITE
RUN [ "$SUITE" != trixie ] || useradd --uid 1000 --create-home --shell /bin/bash ubuntu
