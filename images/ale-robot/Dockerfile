# MuJoCo, with what makes pictures and videos of it.
FROM ale-mujoco
RUN pip install --no-cache-dir --no-deps av==19.2.0 pillow==13.1.0
