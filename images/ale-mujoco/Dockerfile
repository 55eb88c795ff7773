# MuJoCo and numpy, rendering in software. Results differ between versions, so all are pinned.
FROM ale-base
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libosmesa6 \
    && rm -rf /var/lib/apt/lists/*
COPY requirements.txt /opt/venv/
RUN pip install --no-cache-dir --no-deps --requirement /opt/venv/requirements.txt
ENV MUJOCO_GL=osmesa \
    OPENBLAS_NUM_THREADS=1
RUN runuser -u user -- python3 -c "import mujoco; mujoco.GLContext(8, 8).make_current()"
