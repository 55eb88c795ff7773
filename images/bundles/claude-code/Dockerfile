FROM ale-bundler AS build
ARG VERSION=2.1.358
RUN unpack-package @anthropic-ai/claude-code-linux-x64@$VERSION \
        2da49c7c61ec87f27789f9f2e0cbd40b39a1dffa156f10df74c3e674cd83368a \
    && mv /tmp/package/claude /tmp/package/LICENSE.md . \
    && chmod 755 claude \
    && bring-libraries claude \
    && ./claude --version

FROM scratch
COPY --from=build /opt/ale-harness/ /
