FROM ale-desktop
RUN apt-get update \
    && apt-get install --yes --no-install-recommends python3-pil python3-tk \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --system --create-home --home-dir /var/lib/panel panel \
    && chmod 700 /var/lib/panel
COPY panel.py /opt/
