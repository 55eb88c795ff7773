FROM ale-desktop AS workbook
COPY ledger.csv workbook.py /work/
RUN cd /work && python3 workbook.py >accounts.fods && soffice --headless --convert-to ods accounts.fods

FROM ale-desktop
COPY --from=workbook --chown=user:user /work/accounts.ods /home/user/
COPY open.sh /etc/ale-desktop/autostart.d/
