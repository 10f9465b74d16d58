"""Run the code in the README and the manual, one page at a time, in an empty folder.

Python blocks of a page share their variables. Of shell blocks, the ``bayes-models`` lines run.
"""

import contextlib
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).resolve().parent


def run(page):
    variables = {"__name__": "__main__"}
    for language, code in re.findall(
        r"^```(python|sh)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S
    ):
        if language == "python":
            exec(compile(code, page.name, "exec"), variables)
        for line in re.findall(r"^bayes-models (.*)", code, re.M):
            command = [sys.executable, "-m", "bayes_models", *shlex.split(line, comments=True)]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    plt.close("all")


if __name__ == "__main__":
    plt.switch_backend("Agg")
    for page in [DOCS.parent / "README.md", *sorted(DOCS.glob("*.md"))]:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            run(page)
        print(f"{page.name}: ok", flush=True)
