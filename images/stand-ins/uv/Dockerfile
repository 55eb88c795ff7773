# uv's own static build, from its wheel.
FROM ale-base AS build
ARG VERSION
RUN pip install --no-cache-dir --only-binary :all: --platform musllinux_1_1_x86_64 \
    --target /wheel "uv${VERSION:+==$VERSION.*}"

FROM scratch
COPY --from=build /wheel/bin/uv /wheel/bin/uvx /
ENTRYPOINT ["/uv"]
