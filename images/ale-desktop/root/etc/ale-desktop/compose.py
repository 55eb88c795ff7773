"""Print a compose table with which Qt and plain X read a character's number, as GTK does itself.

The host presses a key that nothing else uses, then Ctrl+Shift+U, the digits, and a space. A table
is read within each program, so unlike an input method it cannot put characters out of order.
"""

import sys
import unicodedata

for number in range(0xA0, sys.maxunicode):
    if unicodedata.category(chr(number)) not in ("Cn", "Co", "Cs"):
        digits = "".join(f"<{digit}>" for digit in f"{number:x}")
        print(f'<XF86Calculator><U>{digits}<space>:"{chr(number)}"')
