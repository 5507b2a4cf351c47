"""Kills the command at one of its writes."""

import os
import subprocess
import sys

_SCRIPT = """
import os, sys
from edgelint.cli import main
remaining = int(sys.argv.pop(1))
def count(frame, event, function):
    global remaining
    steps = ("write", "writelines", "fsync", "chmod", "replace")
    if event == "c_call" and function.__name__ in steps:
        remaining -= function.__name__ != "replace" or function is os.replace
        if remaining < 0:
            os.kill(os.getpid(), 9)
sys.setprofile(count)
main()
"""


def killed_at(write, *arguments):
    """False if it ended before that many."""
    command = [sys.executable, "-c", _SCRIPT, str(write), *arguments]
    scratch = os.environ | {
        "TMPDIR": os.path.dirname(os.getcwd())
    }  # a kill leaves its folder there
    return subprocess.run(command, capture_output=True, env=scratch).returncode < 0
