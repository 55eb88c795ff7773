# The desktop, with FreeCAD, and with MuJoCo as ale-mujoco has it.
FROM ale-desktop
RUN apt-get update \
    && apt-get install --yes --no-install-recommends freecad libgl1-mesa-dri libosmesa6 \
    && rm -rf /var/lib/apt/lists/*
COPY --from=ale-mujoco /opt/venv/ /opt/venv/
COPY root/ /
COPY settings.py /tmp/
ENV MUJOCO_GL=osmesa \
    OPENBLAS_NUM_THREADS=1
RUN runuser -u user -- python3 -c "import mujoco; mujoco.GLContext(8, 8).make_current()" \
    && runuser -u user -- freecadcmd /tmp/settings.py \
    && rm /tmp/settings.py \
    && sed -i 's/^launcher_item_app = pcmanfm.*/&\nlauncher_item_app = org.freecad.FreeCAD.desktop/' \
        /etc/xdg/tint2/ale.tint2rc
