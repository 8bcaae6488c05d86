"""Tests that need a program which `make test` cannot install."""

import os
import shutil

import pytest


def needs(*programs):
    missing = [program for program in programs if not shutil.which(program)]
    return pytest.mark.skipif(bool(missing) and not os.environ.get("CI"), reason=f"{missing} not on PATH")
