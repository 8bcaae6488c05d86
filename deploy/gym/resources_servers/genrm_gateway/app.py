"""Gym starts a process for every server in its config, and gives up when one exits. This one only waits.

The gateway itself runs outside Gym, at the host and port of the overlay, so either can restart without the other.
"""

import signal

signal.signal(signal.SIGINT, signal.SIG_DFL)  # Gym stops its servers with SIGINT, which needs no traceback
signal.pause()
