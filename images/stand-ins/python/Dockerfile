ARG SUITE
FROM ale-base AS build
RUN apt-get update \
    && apt-get install --yes --no-install-recommends patchelf \
    && pip install --no-cache-dir py-rattler==0.30.2
COPY install_python.py place.sh /tmp/
ARG VERSION
RUN python3 /tmp/install_python.py "$VERSION" /opt/python && sh /tmp/place.sh "$VERSION"

FROM debian:$SUITE
ARG SIZE
RUN tools="build-essential curl git libffi-dev libpq-dev libsqlite3-dev libssl-dev openssh-client \
        patch pkg-config procps unzip wget xz-utils zlib1g-dev" \
    && apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
        ca-certificates netbase tzdata $([ "$SIZE" = slim ] || echo $tools) \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /out/ /
ENV LANG=C.UTF-8
RUN python -c "import bz2, ctypes, lzma, sqlite3, ssl" && pip --version
CMD ["python3"]
