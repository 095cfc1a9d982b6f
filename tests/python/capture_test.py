#!/usr/bin/env python3
"""What recording a forward pass promises: true counts, no side effects, and no op skipped in silence."""

import dataclasses
import random
import sys
import tempfile
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import harness

import netc

torch = harness.require("torch")
nn, F = torch.nn, torch.nn.functional
checkpoint = harness.require("torch.utils.checkpoint").checkpoint


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm, self.relu = nn.Conv2d(4, 4, 3, padding=1), nn.BatchNorm2d(4), nn.ReLU(inplace=True)
        self.head = nn.Linear(256, 10)

    def forward(self, x):
        y = self.norm(self.conv(x))
        y += x
        return self.head(self.relu(y).flatten(1))


BLOCK = """net Block(x: f32[2, 4, 8, 8]) {
  y = conv2d(x, 4, 3, padding=1) as conv |> batch_norm() as norm
  return relu(y + x) as relu |> flatten() |> linear(10) as head
}"""


class Function(nn.Module):
    def __init__(self, forward, **parts):
        super().__init__()
        self.function = forward
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, *args, **kwargs):
        return self.function(self, *args, **kwargs)


@dataclasses.dataclass
class Pair:
    first: object
    second: object


@torch.library.custom_op("netc_test::halves", mutates_args=())
def halves(x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    return x[:1].clone(), x[1:].long()


class Counts(unittest.TestCase):
    def test_rows_are_those_of_the_same_model_in_net(self):
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "block.net").write_text(BLOCK)
            written = netc.load(Path(folder, "block.net"))
            for training in (False, True):
                expected = written.cost(backward=training).to_dict()
                got = netc.trace(Block().train(training), torch.randn(2, 4, 8, 8)).cost(backward=training).to_dict()
                self.assertEqual(got["ops"], expected["ops"])
                self.assertEqual(got["total"], expected["total"])

    def test_a_meta_model_needs_no_memory_and_ties_count_once(self):
        with torch.device("meta"):
            model = nn.Sequential(nn.Embedding(10**6, 10**5), nn.Linear(10**5, 10**6, bias=False))
        model[1].weight = model[0].weight
        report = netc.cost(model, torch.zeros(1, 7, dtype=torch.long))
        self.assertEqual((report.params, report.macs), (10**11, 7 * 10**11))

    def test_autocast_decides_the_types(self):
        layer, x = nn.Linear(8, 4), torch.randn(2, 8)
        with torch.autocast("cpu", torch.bfloat16):
            before = layer(x)
            report = netc.cost(layer, x)
            torch.testing.assert_close(layer(x), before)
        self.assertEqual((report.params, report.outputs[0].dtype), (36, "bf16"))

    def test_gradients_go_where_pytorchs_do(self):
        def forward(self, x):
            with torch.no_grad():
                target = self.teacher(x)
            self.last.weight.data *= 0.5
            return self.last(self.frozen(self.first(x))) + target + self.aside(x).detach()

        layers = {name: nn.Linear(8, 8, bias=False) for name in ("teacher", "first", "frozen", "last", "aside")}
        layers["frozen"].requires_grad_(False)
        product = 2 * 8 * 8
        # Two weights' gradients and two inputs', and one more if x wants its own.
        for x, products in ((torch.randn(2, 8), 4), (torch.randn(2, 8, requires_grad=True), 5)):
            with torch.no_grad():
                model = netc.trace(Function(forward, **layers), x)
            report = model.cost(backward=True)
            self.assertEqual(report.backward.total.macs, products * product)


class Code(unittest.TestCase):
    def test_nested_arguments_and_outputs(self):
        def forward(self, pair, *, extras, times=1):
            return {"sum": Pair(pair.first + extras["y"][0], None), "rest": (pair.second * times, "text")}

        x, y = torch.randn(3), torch.randn(3)
        model = netc.trace(Function(forward), Pair(x, x + 1), extras={"y": [y]}, times=2)
        got = model.run(Pair(y, x), extras={"y": [y]}, times=2)
        torch.testing.assert_close((got["sum"].first, got["rest"][0]), (2 * y, 2 * x))
        self.assertEqual((got["sum"].second, got["rest"][1]), (None, "text"))
        with self.assertRaisesRegex(netc.UsageError, "times=2"):
            model.run(Pair(y, x), extras={"y": [y]}, times=3)

    def test_a_run_refuses_other_values_of_what_is_no_tensor(self):
        def scaled(x, axes, factor=1):
            return x.sum(axes) * factor

        x = torch.ones(2, 2)
        model = netc.trace(scaled, x, (0,), factor=3)
        self.assertEqual(model.run(x, (0,), 3).tolist(), [6, 6])
        for arguments, phrase in ((((1,), 3), "axes.0=0"), (((0, 1), 3), "'axes.1'"), (((0,),), "factor=3")):
            self.assertRaisesRegex(netc.UsageError, phrase, model.run, x, *arguments)

        array = x.numpy().copy()
        model = netc.trace(lambda x, array: x * torch.tensor(array), x, array)
        torch.testing.assert_close(model.run(x, array), x)
        array += 1
        self.assertRaisesRegex(netc.UsageError, "array=", model.run, x, array)

    def test_control_flow_reads_real_values_and_guards_them(self):
        def forward(self, x):
            for _ in range(int(self.count.numpy())):
                x = self.layer(x) if x.sum() > 0 else x
            return x

        layer = nn.Linear(2, 2, bias=False)
        nn.init.constant_(layer.weight, -1)
        module = Function(forward, layer=layer, count=torch.tensor(3))
        model = netc.trace(module, torch.ones(2))
        self.assertEqual(model.cost().macs, 4)
        torch.testing.assert_close(model.run(torch.ones(2) * 2), torch.tensor([-4.0, -4.0]))
        with self.assertRaisesRegex(netc.Error, r"capture_test.py:\d+: .* trace the model again"):
            model.run(-torch.ones(2))
        with self.assertRaisesRegex(netc.Error, r"capture_test.py:\d+: .* 'layer.weight', which is on the meta"):
            netc.cost(module.to("meta"), torch.ones(2))

    def test_code_sees_which_tensors_require_gradients(self):
        def forward(self, x):
            y, written = self.layer(x), x.clone()
            written[0] = y[0]
            with torch.no_grad():
                unseen = self.layer(x)
            tensors = x, y, y.T, y.detach(), y.argmax(), self.frozen(x), self.frozen(y), unseen, written
            return torch.tensor([tensor.requires_grad for tensor in tensors])

        module = Function(forward, layer=nn.Linear(2, 2), frozen=nn.Linear(2, 2).requires_grad_(False))
        module.layer.register_full_backward_hook(lambda *gradients: None)
        for x in (torch.ones(2, 2), torch.ones(2, 2, requires_grad=True)):
            self.assertEqual(netc.trace(module, x).run(x).tolist(), module(x).tolist())

    def test_values_that_no_weight_decides_are_known_on_meta(self):
        def forward(self, x):
            return x[: (torch.arange(3, device=x.device) * torch.tensor([0, 1, 1], device=x.device)).sum()]

        self.assertEqual(list(netc.cost(Function(forward), torch.empty(9, device="meta")).outputs[0].shape), [3])

    def test_nothing_is_left_changed(self):
        def forward(self, x, log):
            self.steps += 1
            self.cache = self.history[0] = x.mul_(2)
            self.register_buffer("late", x)
            log.append(random.random())
            return self.block(F.dropout(x)) * float(self.block(x + torch.rand(())).sum())

        module, x, log = Function(forward, block=Block(), steps=0, history={}), torch.ones(2, 4, 8, 8), []
        state = {name: tensor.clone() for name, tensor in module.state_dict().items()}
        seeds = torch.get_rng_state(), random.getstate()
        netc.cost(module, x, log)
        torch.testing.assert_close(module.state_dict(), state, rtol=0, atol=0)
        self.assertEqual((module.steps, module.history, hasattr(module, "cache"), log), (0, {}, False, []))
        self.assertTrue(x.eq(1).all() and torch.get_rng_state().equal(seeds[0]) and random.getstate() == seeds[1])

    def test_a_tensor_that_a_hook_keeps_has_its_values(self):
        layer, x, kept = nn.Linear(3, 2), torch.randn(3), []
        layer.register_forward_hook(lambda module, args, result: kept.append(result))
        netc.cost(layer, x)
        torch.testing.assert_close(kept[0] + 0, layer(x))


class UnknownOps(unittest.TestCase):
    def test_the_error_names_the_op_the_line_and_the_way_out(self):
        line = sys._getframe().f_lineno + 1
        module = nn.Sequential(Function(lambda self, x: halves(x)[1] + torch.linalg.inv(x)))
        x = torch.eye(2)
        with self.assertRaises(netc.Error) as raised:
            netc.cost(module, x)
        for name in ("netc_test::halves", "aten::linalg_inv"):
            self.assertIn(
                f"capture_test.py:{line}: netc has no rule for {name}, which '0' calls", str(raised.exception)
            )
        self.assertIn('netc.set_cost("netc_test::halves"', str(raised.exception))
        uncounted = str(netc.cost(module, x, allow_unknown=True).to_dict()["uncounted"])
        self.assertTrue("halves" in uncounted and "linalg_inv" in uncounted)

        for op, cost in (("netc_test::halves", {"flops": 5}), (torch.ops.aten.linalg_inv, {"macs": torch.numel})):
            netc.set_cost(op, **cost)
            self.addCleanup(netc.set_cost, op)
        report = netc.cost(module, x)
        self.assertEqual((report.macs, report.flops), (4, 8 + 5 + 4))


class Modes(unittest.TestCase):
    def test_they_all_take_the_modules_own_weights(self):
        module, x = Block().eval(), torch.randn(2, 4, 8, 8)
        model = netc.trace(module, x)
        nn.init.normal_(module.norm.running_mean)
        torch.testing.assert_close(model.run(x), module(x), rtol=1e-4, atol=1e-5)
        model.validate()
        with tempfile.TemporaryDirectory() as folder:
            model.save(Path(folder, "block.onnx"))
            again = netc.load(Path(folder, "block.onnx")).run(x)
        torch.testing.assert_close(torch.from_numpy(again), module(x), rtol=1e-4, atol=1e-5)
        with self.assertRaisesRegex(netc.Error, "'batch' cannot be set"):
            model.cost(settings={"batch": 4})

    def test_a_training_step_validates(self):
        module = nn.Sequential(Block(), nn.Dropout(), nn.Linear(10, 3))
        module[0].conv.requires_grad_(False)
        model = netc.trace(module, torch.randn(2, 4, 8, 8))
        model.validate(optimizer="adamw")
        self.assertEqual(model.cost(backward=True, freeze="2").total.trainable_params, 8 + 2570)


class Rounded(torch.autograd.Function):
    forward = staticmethod(lambda context, x: x.round())
    backward = staticmethod(lambda context, gradient: gradient)


class WhatIsNotRecorded(unittest.TestCase):
    def test_work_on_another_thread_is_an_error(self):
        def forward(module, x):
            with ThreadPoolExecutor(1) as pool:
                return pool.submit(module.layer, x).result()

        with self.assertRaisesRegex(netc.Error, "another thread"):
            netc.cost(Function(forward, layer=nn.Linear(3, 3)), torch.ones(2, 3))

    def test_a_gradient_that_goes_around_the_ops_is_a_warning(self):
        def assigned(x):
            x.data = x.data.sign()
            return x

        def hooked(x):
            x.retain_grad()
            x.register_hook(torch.neg).remove()
            return x

        changes = {
            "autograd.Function": Rounded.apply,
            "assignment to .data": assigned,
            "hook on a gradient": hooked,
            "change of requires_grad": lambda x: x.detach().requires_grad_(),
            "checkpoint": lambda x: checkpoint(torch.tanh, x, use_reentrant=False),
        }
        for phrase, change in changes.items():
            module = Function(lambda m, x, f=change: m.last(f(m.first(x))), first=nn.Linear(3, 3), last=nn.Linear(3, 3))
            model = netc.trace(module, torch.ones(2, 3))
            self.assertEqual(model.cost().macs, 2 * 2 * 3 * 3)
            with self.assertWarnsRegex(netc.NetcWarning, phrase):
                model.cost(backward=True)


if __name__ == "__main__":
    harness.main()
