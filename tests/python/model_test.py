#!/usr/bin/env python3
"""Loaded models and their reports. Expected figures are worked out beside them."""

import importlib.util
import json
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
import unittest
from pathlib import Path

import harness

import netc

SOURCE = """
param batch = 1
def block(x) { return x |> linear(3) as fc |> relu() as act }
net small(x: f32[batch, 4]) { return x |> block() as body |> linear(2, bias=false) as head }
"""


def needs(package):
    return unittest.skipUnless(importlib.util.find_spec(package), f"it needs the Python package {package}")


class Case(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.path = self.write(SOURCE)
        self.model = netc.load(self.path, batch=5)

    def write(self, source):
        path = self.folder / f"model{len(list(self.folder.iterdir()))}.net"
        path.write_text(source)
        return path


class Reports(Case):
    def test_figures(self):
        report = self.model.cost()
        self.assertEqual((report.params, report.macs), (4 * 3 + 3 + 3 * 2, 5 * (4 * 3 + 3 * 2)))
        self.assertEqual(report.by_module["body"].macs, 5 * 4 * 3)
        self.assertEqual(report.by_module["head"].macs, 5 * 3 * 2)
        self.assertEqual(report.ops[1].weight_bytes, 0)
        self.assertNotIn("tail", report.by_module)
        self.assertRaisesRegex(AttributeError, "timing", lambda: report.timing)

    def test_counts_are_exact_past_64_bits(self):
        report = netc.cost(self.write("param n = 1\nnet m(x: f32[n, n]) { return x @ x }"), n=2**22 + 1)
        self.assertEqual(report.macs, (2**22 + 1) ** 3)

    def test_it_agrees_with_the_command(self):
        def command(*words):
            line = [harness.COMMAND, self.path, "-Dbatch=5", "--optimizer=adamw", "--device=h100", *words]
            return subprocess.check_output(line, text=True)

        report = self.model.cost(optimizer="adamw", device="h100", depth=1)
        self.assertEqual(report.to_dict(), json.loads(command("--format=json")))
        self.assertEqual(f"{report}\n", command("--depth=1"))
        self.assertEqual(report.render("html"), command("--depth=1", "--format=html"))

    def test_a_report_outlives_its_model_and_its_process(self):
        report = self.model.cost()
        self.model.cost(settings={"batch": 1})
        del self.model
        copy = pickle.loads(pickle.dumps(report))
        self.assertEqual((copy.macs, copy.by_module["body"].macs, str(copy)), (90, 60, str(report)))
        self.assertIn("head,linear", copy.render("csv"))

    @needs("pandas")
    def test_frames(self):
        report = self.model.cost(backward=True)
        self.assertEqual(list(report.to_pandas().macs), [60, 0, 30])
        self.assertEqual(report.to_pandas().weight_bytes.dtype, "int64")
        self.assertEqual(report.to_pandas("by_op").loc["linear", "calls"], 2)
        self.assertEqual(len(report.to_pandas("backward.ops")), 3)
        self.assertRaises(KeyError, report.to_pandas, "total")
        huge = netc.cost(self.write("net m(x: f32[4194305, 4194305]) { return relu(x @ x) }"))
        self.assertEqual(huge.to_pandas().macs[0], 4194305**3)


class Options(Case):
    def test_lists_and_dicts(self):
        self.assertEqual(self.model.cost(freeze=["body.*"], backward=False).trainable_params, 6)
        sweep = netc.load(self.path).cost(sweep={"batch": range(1, 3)}).sweep
        self.assertEqual([row.total.macs for row in sweep], [18, 36])
        self.assertEqual(netc.load(self.path, shape={"x": (2, 4)}).cost().macs, 36)

    def test_errors_have_the_commands_message(self):
        self.assertRaisesRegex(netc.UsageError, "did you mean --device", self.model.cost, devcie="h100")
        self.assertRaisesRegex(netc.UsageError, "takes no value", self.model.cost, backward="yes")
        self.assertRaisesRegex(netc.UsageError, "zero byte", self.model.cost, device="h100\0")
        self.assertRaisesRegex(netc.Error, "did you mean 'batch'", netc.load, self.path, btach=1)
        self.assertRaisesRegex(
            netc.Error, r"\.net:1:\d+: error", netc.load, self.write("net m(x: f32[1]) { return y }")
        )

    def test_a_broken_budget_comes_with_its_report(self):
        self.model.cost(budget={"macs": 90})
        with self.assertRaisesRegex(netc.CheckFailed, "over its budget") as caught:
            self.model.cost(budget={"macs": 89})
        self.assertEqual(caught.exception.report.macs, 90)

    def test_a_warning_points_at_the_caller(self):
        with self.assertWarnsRegex(netc.NetcWarning, "--kv-dtype has no effect") as caught:
            self.model.cost(kv_dtype="f16")
        self.assertEqual(caught.filename, __file__)

    def test_saving(self):
        with self.assertWarnsRegex(netc.NetcWarning, "random"):
            self.model.save(self.folder / "saved.onnx")
        self.assertEqual(netc.cost(self.folder / "saved.onnx").macs, 90)
        self.assertRaises(netc.UsageError, self.model.save, self.folder / "saved.txt")

    def test_counting_imports_no_other_package(self):
        code = "import netc, sys; netc.cost('resnet18'); assert not {'torch', 'numpy'} & set(sys.modules)"
        subprocess.run([sys.executable, "-c", code], check=True)


class Running(Case):
    def test_validating(self):
        report = self.model.validate(runs=2, threads=1)
        self.assertEqual((report.validation.executed_macs, report.timing.runs), (90, 2))

    @needs("numpy")
    def test_running_with_weights(self):
        import numpy

        random = numpy.random.default_rng(0)
        w, b, v, x = (random.normal(size=shape).astype("f4") for shape in ((3, 4), 3, (2, 3), (5, 4)))
        numpy.savez(self.folder / "w.npz", **{"body.fc.weight": w, "body.fc.bias": b, "head.weight": v})
        model = netc.load(self.path, batch=5, weights=self.folder / "w.npz")
        first, second = model.run(x), model.compile(threads=1).run(x=-x)
        numpy.testing.assert_allclose(first, numpy.maximum(x @ w.T + b, 0) @ v.T, atol=1e-5)
        numpy.testing.assert_allclose(second, numpy.maximum(-x @ w.T + b, 0) @ v.T, atol=1e-5)
        self.assertEqual(model.cost().macs, 90)
        self.assertRaisesRegex(netc.UsageError, r"float32\[5, 4\], but float32\[4\]", model.run, x[0])
        self.assertRaisesRegex(netc.UsageError, "inputs are", model.run, x, x=x)
        self.assertRaisesRegex(netc.UsageError, "--device", model.compile, device="h100")

    @needs("numpy")
    def test_whole_numbers_are_not_rounded(self):
        model = netc.load(self.write("net m(x: i32[2]) { return a=x + 1, b=x * 2 }"))
        self.assertEqual({name: list(value) for name, value in model.run([1, 2]).items()}, {"a": [2, 3], "b": [2, 4]})
        self.assertRaises(netc.UsageError, model.run, [0.5, 1])
        self.assertRaises(netc.UsageError, model.run, [2**40, 1])

    def test_ctrl_c_ends_a_run_that_would_take_hours(self):
        signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job starts without it.
        model = netc.load("resnet18", size=32)
        timer = threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT))
        with self.assertRaises(KeyboardInterrupt):
            timer.start()
            model.time(runs=1_000_000, threads=1)
        self.assertEqual(model.cost().params, 11_689_512)


if __name__ == "__main__":
    harness.main()
