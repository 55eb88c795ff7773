# The kernel and initramfs that every machine boots. The initramfs holds the guest agent's own
# Python, so a task's image needs none.
FROM ale-base AS build
RUN apt-get update \
    && apt-get install --yes --no-install-recommends \
        busybox-static cpio dropbear-bin kmod openssh-sftp-server patchelf xz-utils
COPY assemble.sh init /recipe/
RUN bash /recipe/assemble.sh

FROM scratch
COPY --from=build /out/ /
