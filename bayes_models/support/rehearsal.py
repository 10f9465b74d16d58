"""Let a C library meet a file in another process first.

On some damaged files ReadStat crashes and HDF5 loops for ever, and Python can catch neither.
"""

import os
import subprocess
import sys
from pathlib import Path

_SECONDS, _BYTES_PER_SECOND = 5, 1e6  # allowed; far more than a sound file takes
_CRASHED = "the library that reads it crashes or hangs on it"


def rehearse(module: str, code: str, path: Path) -> None:
    """Raise ``OSError`` if ``code``, which reads ``path``, kills its process or does not end."""
    script = f"import sys, {module}\npath = sys.argv[1]\nprint(flush=True)\n{code}"
    command = [sys.executable, "-P", "-c", script, str(path)]
    settings = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, map(str, sys.path)))}
    pipes: dict = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=settings, stdin=subprocess.DEVNULL, **pipes) as child:
        try:
            child.stdout.readline()  # type: ignore[union-attr]  # imports are not timed
            status = child.wait(_SECONDS + path.stat().st_size / _BYTES_PER_SECOND)
        except subprocess.TimeoutExpired as error:
            raise OSError(_CRASHED) from error
        finally:
            child.kill()
    if status not in (0, 1):  # 1 is an exception, which the caller will meet and explain
        raise OSError(_CRASHED)
