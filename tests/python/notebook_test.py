#!/usr/bin/env python3
"""Two reports in one page, in Chromium: the page keeps its styles and its names, and no script fails."""

import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

import harness

import netc

PAGE = """<!DOCTYPE html><meta charset="utf-8"><main id="report"><h1>Mine</h1><table><tr><th>A</th></tr></table></main>
<script>
const main = "mine", look = () => document.querySelector("main").outerHTML +
  ["body", "main", "h1", "th"].map(tag => getComputedStyle(document.querySelector(tag)))
    .map(style => [style.font, style.margin, style.padding, style.color, style.boxSizing]);
const before = look();
let drawn = 0;
onmessage = event => {
  drawn += event.data > 0;
  document.title = drawn == 2 && look() == before && !window.treemap ? "passed" : "failed";
};
</script>
"""
# Added inside each frame, to tell the page that the report's script has drawn its treemap.
WITNESS = "&lt;script&gt;parent.postMessage(document.querySelectorAll('.treemap').length, '*')&lt;/script&gt;"


class Notebook(unittest.TestCase):
    @unittest.skipUnless(shutil.which("chromium"), "there is no chromium")
    def test_the_page_around_a_report_is_left_alone(self):
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        (folder / "m.net").write_text('net m(x: f32[1, 4]) { return linear(x, 4) as "\\"></iframe><img src=x>" }')
        cells = "".join(netc.cost(model)._repr_html_() for model in ("resnet18", folder / "m.net"))
        (folder / "page.html").write_text(PAGE + cells.replace("&lt;/body&gt;", WITNESS + "&lt;/body&gt;"))
        flags = "--headless --no-sandbox --disable-gpu --disable-background-networking --enable-logging=stderr"
        # Virtual time waits for the frames' messages only if the frames share the page's process.
        flags += " --virtual-time-budget=5000 --disable-features=IsolateSandboxedIframes --dump-dom"
        line = ["chromium", *flags.split(), f"--user-data-dir={folder}/profile", (folder / "page.html").as_uri()]
        result = subprocess.run(line, capture_output=True, text=True, timeout=120, stdin=subprocess.DEVNULL)
        self.assertNotIn("CONSOLE", result.stderr)
        self.assertTrue("<title>passed</title>" in result.stdout, result.stdout[:200])


if __name__ == "__main__":
    harness.main()
