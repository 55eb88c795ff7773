"""FreeCAD runs this as it starts.

Qt queues keys but enters composed characters at once, so in fast typing those overtake the rest.
Without the queue they stay in order.
"""

import ctypes

ctypes.CDLL("libQt5Gui.so.5")._ZN22QWindowSystemInterface32setSynchronousWindowSystemEventsEb(True)
