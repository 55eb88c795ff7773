# Openbox on X, with a terminal, a file manager, viewers and LibreOffice.
FROM ale-base
RUN apt-get update \
    && apt-get install --yes --no-install-recommends \
        adwaita-icon-theme dbus-x11 fonts-dejavu-core fonts-droid-fallback fonts-liberation \
        gpicview librsvg2-common libreoffice-calc libreoffice-gtk3 libreoffice-impress \
        libreoffice-writer lxterminal openbox pcmanfm tint2 x11-utils x11-xkb-utils \
        x11-xserver-utils xserver-xorg-core xserver-xorg-input-evdev xserver-xorg-video-fbdev \
    && rm -rf /var/lib/apt/lists/*
COPY root/ /
# LibreOffice makes its profile at its first start, which would otherwise be each agent's to wait for.
RUN install --directory --mode 1777 /tmp/.X11-unix \
    && install --directory --owner user /home/user/.compose-cache \
    && python3 /etc/ale-desktop/compose.py >/etc/ale-desktop/compose \
    && sed -i 's/^Icon=.*/Icon=folder/' /usr/share/applications/pcmanfm.desktop \
    && runuser -u user -- soffice --headless --terminate_after_init
ENV DISPLAY=:0 \
    DBUS_SESSION_BUS_ADDRESS=unix:path=/tmp/.session-bus \
    GTK_IM_MODULE=gtk-im-context-simple \
    QT_IM_MODULE=compose \
    XCOMPOSEFILE=/etc/ale-desktop/compose \
    NO_AT_BRIDGE=1
LABEL ale.display=1280x800 \
      ale.desktop=ale-desktop-session
