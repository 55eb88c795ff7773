# This package is pinned by its version alone: npm checks it against the registry's own sum.
FROM ale-bundler AS build
ARG VERSION=1.0.41
RUN cd /tmp \
    && tar --extract --no-same-owner --file "$(npm pack @xai-official/grok-win32-x64@$VERSION)" \
    && brotli --decompress --output=/opt/ale-harness/grok.exe package/bin/grok*.br

FROM scratch
COPY --from=build /opt/ale-harness/ /
