"""Copies the manual into the built package, so that an installed app can serve it. The rest is in pyproject.toml."""

import shutil
from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py


class BuildWithManual(build_py):
    def run(self) -> None:
        super().run()
        folder = Path(self.build_lib, "specviz", "manual")
        folder.mkdir(parents=True, exist_ok=True)
        for page in Path("docs").glob("*.md"):
            shutil.copy(page, folder)


setup(cmdclass={"build_py": BuildWithManual})
