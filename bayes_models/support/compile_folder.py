"""PyTensor cannot work without a folder to compile in, which by default is in the user's home."""

import atexit
import os
import shutil
import tempfile
from pathlib import Path


def lend_folder_if_home_is_read_only() -> None:
    """For this process alone, and never in place of the user's own setting."""
    usual, flags = os.path.expanduser("~/.pytensor"), os.environ.get("PYTENSOR_FLAGS", "")
    if os.access(usual if os.path.exists(usual) else Path(usual).parent, os.W_OK):
        return
    if "compiledir" in flags or "PYTENSORRC" in os.environ or os.path.exists(usual + "rc"):
        return
    folder = tempfile.mkdtemp(prefix="pytensor-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    os.environ["PYTENSOR_FLAGS"] = f"base_compiledir={folder},{flags}"
