exec freecad /home/user/bracket.FCStd /etc/ale-desktop/show.FCMacro
