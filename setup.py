"""Adds `python setup.py build_fe`. The package's metadata is in pyproject.toml."""

import subprocess
from pathlib import Path

from setuptools import Command, setup


class BuildFrontend(Command):
    description = "rebuild the committed frontend bundle (needs Node.js)"
    user_options = ()

    def initialize_options(self) -> None:
        pass

    def finalize_options(self) -> None:
        pass

    def run(self) -> None:
        for command in (["npm", "ci"], ["npm", "run", "build"]):
            subprocess.run(command, cwd=Path(__file__).parent / "fe", check=True)


setup(cmdclass={"build_fe": BuildFrontend})
