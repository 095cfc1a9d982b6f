#!/usr/bin/env python3
"""netc.fvcore on a model that is small enough to count by hand. tests/peers/fvcore_figures.py asks fvcore itself."""

import math
import unittest
from collections import Counter

import harness

from netc import fvcore
from netc.fvcore.jit_handles import fvcore_counts

try:
    import torch
    from torch import nn
except ImportError:
    torch = None


class Counts(unittest.TestCase):
    def test_the_library_counts_and_says_what_has_no_rule(self):
        products = ["matmul(weight([2, 3]), weight([3, 5]))", "matmul(weight([2, 3]), weight([3]))"]
        self.assertEqual(fvcore_counts(products), [2 * 3 * 5, None])


@unittest.skipUnless(torch, "it needs the Python package torch")
class Analyses(unittest.TestCase):
    def setUp(self):
        stem = nn.Sequential(nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4), nn.GELU(), nn.Dropout())
        self.model, self.x = nn.Sequential(stem, nn.Flatten(), nn.Linear(36, 5)).eval(), torch.ones(1, 2, 5, 5)
        self.flops = fvcore.FlopCountAnalysis(self.model, self.x).unsupported_ops_warnings(False)

    def test_figures(self):
        self.assertEqual(self.flops.by_operator(), {"conv": 36 * 18, "batch_norm": 2 * 36, "linear": 36 * 5})
        self.assertEqual(self.flops.total("0"), 36 * 20)
        self.assertEqual(fvcore.activation_count(self.model, (self.x,), {"aten::gelu": None})[0]["conv"], 36e-6)
        self.assertEqual(fvcore.parameter_count(self.model)["0"], 72 + 4 + 8)

    def test_handles(self):
        self.assertEqual(self.flops.unsupported_ops(), {"aten::gelu": 1})
        self.flops.set_op_handle("aten::gelu", lambda _, outputs: math.prod(fvcore.get_shape(outputs[0])))
        self.assertEqual(self.flops.by_operator("0.2"), {"gelu": 36})
        self.assertEqual(self.flops.copy(new_inputs=torch.ones(2, 2, 5, 5)).total(), 2 * self.flops.total())
        self.flops.clear_op_handles().set_op_handle("aten::linear", lambda *_: Counter(mine=7))
        self.assertEqual(self.flops.by_operator(), {"mine": 7})
        with self.assertRaisesRegex(ValueError, "aten::linear must give a number"):
            self.flops.set_op_handle("aten::linear", lambda *_: "many").total()

    def test_training_leaves_no_mark(self):
        self.model.train()
        state = torch.get_rng_state()
        self.assertEqual(self.flops.total("0.1"), 5 * 36)
        self.assertEqual(self.model[0][1].running_mean.tolist(), [0] * 4)
        self.assertEqual(self.model[0][1].num_batches_tracked, 0)
        self.assertTrue(torch.equal(state, torch.get_rng_state()))

    def test_a_failed_trace_leaves_no_hooks(self):
        with self.assertRaises(RuntimeError):
            self.flops.copy(new_inputs=torch.ones(3)).total()
        self.assertFalse(any(module._forward_pre_hooks or module._forward_hooks for module in self.model.modules()))

    def test_table(self):
        self.assertEqual(
            fvcore.flop_count_table(self.flops, max_depth=1).splitlines(),
            [
                "| module   | #parameters or shape   | #flops   |",
                "|:---------|:-----------------------|:---------|",
                "| model    | 0.269K                 | 0.9K     |",
                "|  0       |  84                    |  0.72K   |",
                "|  2       |  0.185K                |  0.18K   |",
            ],
        )


if __name__ == "__main__":
    harness.main()
