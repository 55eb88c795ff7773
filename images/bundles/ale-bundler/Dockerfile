# What the bundles are made with. A bundle is mounted at /opt/ale-harness, so it is built there.
FROM ale-base
RUN apt-get update \
    && apt-get install --yes --no-install-recommends brotli npm patchelf \
    && rm -rf /var/lib/apt/lists/*
COPY --chmod=755 bring-libraries unpack-package /usr/local/bin/
WORKDIR /opt/ale-harness
