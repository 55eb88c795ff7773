# Run these through ./just, which first installs whatever is missing.

export PATH := justfile_directory() / ".venv/bin:" + env("PATH")

_list:
    @just --list --unsorted

# Install only, and leave .venv/bin/ale
setup:
    @echo "Installed. Next: .venv/bin/ale doctor, or ./just demo"

# Build the images, run the docking task's reference solution in a VM, and verify its signature
demo run_id=datetime("demo-%Y%m%d-%H%M%S"):
    ale image build tasks/space/fault_adaptive_spacecraft_docking
    ale run tasks/space/fault_adaptive_spacecraft_docking --agent oracle --run-id {{ run_id }}
    ale lock verify runs/{{ run_id }}

# The checks, and the tests on real VMs
test *options: check _registry _tools
    pytest --numprocesses 2 -m "not slow" {{ options }}

# Also the long tests: every shipped task validated in VMs
test-all *options: check _registry _tools
    command -v chromium chromium-browser || sh scripts/install.sh chromium
    pytest --numprocesses 2 {{ options }}

# The tests pull from a registry of their own. Installing it would start it on every interface.
_registry:
    [ -e .venv/bin/docker-registry ] || { cd .venv && apt-get download docker-registry \
        && dpkg-deb --fsys-tarfile docker-registry_*.deb | tar -x --strip-components 2 ./usr/bin \
        && rm docker-registry_*.deb; }

# What stands in for Windows and checks its files, makes a disk to import, and renders MuJoCo.
_tools:
    sh scripts/install.sh fdisk libosmesa6 libxml2-utils osinfo-db wine wine64

# ruff, strict mypy, import-linter and ale lint
check:
    ruff check .
    ruff format --check .
    mypy appliance guest_agent tui
    mypy --platform win32 --follow-imports silent guest_agent/installer guest_agent/resident/windows/*.py
    sh scripts/typecheck-tasks.sh
    lint-imports --no-logo
    ale lint tasks

# Measure speed beside a cold boot with systemd, cloud-init and SSH
bench *options:
    python -m tests.bench {{ options }}

# Run many episodes while the controller, QEMU and libvirtd are killed at random
soak episodes="500":
    python -m tests.soak {{ episodes }}

# The spread of a shipped task's reference solution, run on the host, to choose its full_at
spread task runs="20":
    python -m tests.native {{ quote(task) }} -n {{ runs }}

# Pin the newest versions that pyproject.toml allows
lock:
    uv pip compile pyproject.toml --extra dev --python-version 3.11 --upgrade --quiet \
        --no-header --no-annotate --output-file requirements.lock
