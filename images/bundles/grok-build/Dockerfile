FROM ale-bundler AS build
ARG VERSION=1.0.41
RUN unpack-package @xai-official/grok-linux-x64@$VERSION \
        d1e7cf2ba549918f8c7b36f29f9d586406e2b57e8b53c1225363554d2162154d \
    && brotli --decompress --output=grok /tmp/package/bin/grok.br \
    && mv /tmp/package/THIRD_PARTY_NOTICES.md . \
    && chmod 755 grok \
    && ./grok --version

FROM scratch
COPY --from=build /opt/ale-harness/ /
