FROM ale-cad AS given
COPY model.py drawing.py /work/
RUN cd /work && freecadcmd model.py && test -f bracket.FCStd && /usr/bin/python3 drawing.py

FROM ale-cad
COPY --from=given --chown=user:user /work/bracket.FCStd /work/drawing.png /home/user/
COPY open.sh /etc/ale-desktop/autostart.d/
COPY show.FCMacro /etc/ale-desktop/
