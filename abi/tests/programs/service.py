"""service.py LIBMPI CASE: one rank with a thread that waits in MPI, and one that is parked."""

import ctypes
import os
import signal
import sys
import threading
from pathlib import Path

THREAD_MULTIPLE, WORLD, BYTE = 3, 0x44000000, 0x4C00010D
STATUS_IGNORE = ctypes.c_void_p(1)

mpi = ctypes.CDLL(sys.argv[1])


def hear() -> None:
    """Wait for a message from this rank."""
    mpi.MPI_Recv(None, 0, BYTE, 0, 0, WORLD, STATUS_IGNORE)


def park() -> None:
    """Wait for an event that nobody sets."""
    threading.Event().wait()


# Python leaves this out if it starts with the signal ignored.
signal.signal(signal.SIGINT, signal.default_int_handler)
mpi.MPI_Init_thread(None, None, THREAD_MULTIPLE, ctypes.byref(ctypes.c_int()))
if sys.argv[2] == "stuck":
    threading.Thread(target=park).start()
    hear()
else:
    server = threading.Thread(target=hear)
    server.start()
    try:
        Path("pid").write_text(str(os.getpid()))
        park()
    except KeyboardInterrupt:
        mpi.MPI_Send(None, 0, BYTE, 0, 0, WORLD)
    server.join()
mpi.MPI_Finalize()
