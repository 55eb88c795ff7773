FROM ale-bundler AS build
ARG VERSION=0.177.4
RUN unpack-package @openai/codex@$VERSION-linux-x64 \
        59e1a39c26fefa79dc757aaaa0bdcb5416d68b0cb27f0f810b63f653c3709182 \
    && mv /tmp/package/vendor/x86_64-unknown-linux-musl/* . \
    && rm -r codex-resources/voice \
    && bin/codex --version

FROM scratch
COPY --from=build /opt/ale-harness/ /
