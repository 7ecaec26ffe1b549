"""python victim.py N ARGUMENTS…: the command line, killed just before its Nth write."""

import os
import signal
import sys

from stereostore import cli
from stereostore.model import Bundle
from stereostore.pipeline import tracking
from stereostore.store.folder import Folder

WRITES = [
    (Folder, "_commit"),
    (Folder, "swap_live"),
    (Folder, "append"),
    (Bundle, "save"),
    (tracking, "log"),
    (tracking, "follow"),
]
fatal, passed = int(sys.argv[1]), 0


def counted(write):
    def wrapper(*arguments, **options):
        global passed
        passed += 1
        if passed == fatal:
            os.kill(os.getpid(), signal.SIGKILL)
        return write(*arguments, **options)

    return wrapper


for owner, name in WRITES:
    setattr(owner, name, counted(getattr(owner, name)))
cli.main(sys.argv[2:])
