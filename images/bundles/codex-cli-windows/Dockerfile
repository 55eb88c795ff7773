FROM ale-bundler AS build
ARG VERSION=0.177.4
RUN unpack-package @openai/codex@$VERSION-win32-x64 \
        1974a4c0f4d21b92f01a957c4f98b638abf82c98232c66830743048e4dcbffb1 \
    && mv /tmp/package/vendor/x86_64-pc-windows-msvc/* . \
    && rm -r codex-resources/voice \
    && test -f bin/codex.exe

FROM scratch
COPY --from=build /opt/ale-harness/ /
