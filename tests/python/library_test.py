#!/usr/bin/env python3
"""The binding turns statuses into exceptions."""

import json
import unittest

import harness

import netc
from netc._library import Handle


class Binding(unittest.TestCase):
    def test_a_command_gives_its_output(self):
        report = json.loads(Handle().command(["resnet18", "--format", "json"]))
        self.assertEqual(report["total"]["params"], 11_689_512)  # torchvision's figure

    def test_an_error_has_the_message(self):
        with self.assertRaisesRegex(netc.UsageError, "--no-such-option"):
            Handle().command(["resnet18", "--no-such-option"])


if __name__ == "__main__":
    harness.main()
