#!/usr/bin/env python3
"""The Python examples of the README and of the package's page run, and print what their comments say."""

import contextlib
import importlib.util
import io
import re
import unittest

import harness


class Pages(unittest.TestCase):
    def check(self, page):
        (code,) = re.findall(r"```python\n(.*?)```", (harness.ROOT / page).read_text(), re.DOTALL)
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(code, {})
        self.assertEqual(printed.getvalue().splitlines(), re.findall(r"print\(.*\)  # (.*)", code))

    @unittest.skipUnless(importlib.util.find_spec("torch"), "it needs the Python package torch")
    def test_readme(self):
        self.check("README.md")

    def test_manual(self):
        self.check("docs/python.md")


if __name__ == "__main__":
    harness.main()
