FROM scratch
ADD rootfs.tar /
# No service starts when its package is installed, and apt keeps nothing that it downloaded.
RUN printf '#!/bin/sh\nexit 101\n' >/usr/sbin/policy-rc.d && chmod 755 /usr/sbin/policy-rc.d \
    && apt=/etc/apt/apt.conf.d/90stand-in \
    && echo 'APT::Keep-Downloaded-Packages "false"; Acquire::Languages "none";' >$apt \
    && echo 'Dir::Cache::pkgcache ""; Dir::Cache::srcpkgcache "";' >>$apt \
    && rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*
ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
CMD ["bash"]
