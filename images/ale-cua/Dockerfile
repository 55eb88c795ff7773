# Where the code of ALE-V1 tasks runs: cua-bench, and libraries that graders commonly import.
FROM ale-base
COPY requirements.txt /opt/venv/
RUN pip install --no-cache-dir --no-deps --requirement /opt/venv/requirements.txt
ENV CUA_TELEMETRY=off \
    CUA_TELEMETRY_ENABLED=false \
    OPENBLAS_NUM_THREADS=1
RUN python3 -c "import cua_bench"
