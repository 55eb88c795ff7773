ARG BASE
ARG VERSION
FROM ghcr.io/astral-sh/uv:${VERSION:-latest} AS uv

FROM $BASE
COPY --from=uv /uv /uvx /usr/local/bin/
ENV UV_TOOL_BIN_DIR=/usr/local/bin
