"""Ctrl-C and `kill` stop the command within a second, and let it clean up first."""

import os
import signal
import socket
import threading
import time

from statquery.atomic import UNFINISHED

GRACE_SECONDS = 0.7


def stop_promptly() -> None:
    """Python handles a signal only between calls, so a thread stands by for one that is long."""
    ours, theirs = socket.socketpair()
    theirs.setblocking(False)

    def stand_by() -> None:
        with ours, theirs:
            while ours.recv(1)[0] not in (signal.SIGINT, signal.SIGTERM):
                pass
            time.sleep(GRACE_SECONDS)
            try:
                for scratch in list(UNFINISHED):
                    scratch.unlink(missing_ok=True)
            finally:
                os._exit(130)

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    signal.set_wakeup_fd(theirs.fileno(), warn_on_full_buffer=False)
    threading.Thread(target=stand_by, daemon=True).start()
