FROM ale-bundler AS build
ARG VERSION=2.1.358
RUN unpack-package @anthropic-ai/claude-code-win32-x64@$VERSION \
        d1c090f2df26b29a0c4995e74ebaf5b69296809abbe0eafcc6fd5e0e2cdbba22 \
    && mv /tmp/package/claude.exe /tmp/package/LICENSE.md .

FROM scratch
COPY --from=build /opt/ale-harness/ /
