# The desktop, with FreeCAD, and with MuJoCo as ale-mujoco has it.
FROM ale-desktop
RUN apt-get update \
    && apt-get install --yes --no-install-recommends freecad libgl1-mesa-dri libosmesa6 \
    && rm -rf /var/lib/apt/lists/*
COPY --from=ale-mujoco /opt/venv/ /opt/venv/
ENV MUJOCO_GL=osmesa \
    OPENBLAS_NUM_THREADS=1
RUN runuser -u user -- python3 -c "import mujoco; mujoco.GLContext(8, 8).make_current()" \
    && runuser -u user -- freecadcmd -c "import Part; Part.makeBox(1, 1, 1)"
