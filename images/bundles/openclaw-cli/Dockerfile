FROM ale-bundler AS build
ARG VERSION=2026.9.6
COPY install_node.py /tmp/
RUN pip install --no-cache-dir py-rattler==0.30.2 \
    && python3 /tmp/install_node.py 24.16.0 \
    && rm -rf include share ~/.cache \
    && bring-libraries bin/node
COPY package.json package-lock.json ./
RUN PATH=$PWD/bin:$PATH npm ci --loglevel error \
    && rm -rf ~/.npm \
    && bin/node node_modules/openclaw/openclaw.mjs --version | grep -F "$VERSION"

FROM scratch
COPY --from=build /opt/ale-harness/ /
