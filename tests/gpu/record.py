"""Records what the warp and tensor-core instructions of a GPU compute, as data to test against.

    python3 tests/gpu/record.py tests/gpu/sm_90.npz    # needs NumPy and a Hopper GPU
    python3 tests/gpu/record.py --ptx                  # prints the kernels, and needs no GPU

Each instruction runs in one block per trial. NAME/in and NAME/out are u32[trials, threads, registers].
NAME/shared, if present, is u32[trials, words]: the block's shared memory before the instruction.
NAME/stored is the same afterwards. An address in a register is an offset into that memory.
"""

import ctypes
import sys
from dataclasses import dataclass

import numpy as np

WARP = 32
rng = np.random.default_rng(0)


@dataclass
class Probe:
    name: str
    body: str  # Reads %i0…, writes %o0…; %base is the address of shared memory.
    inputs: np.ndarray
    outputs: int
    shared: np.ndarray | None = None
    stores: bool = False


def registers(letter, first, count):
    return "{" + ", ".join(f"%{letter}{n}" for n in range(first, first + count)) + "}"


def words(*shape):
    return rng.integers(0, 1 << 32, shape, dtype=np.uint32)


def columns(*parts):
    return np.stack(np.broadcast_arrays(*parts), axis=-1).astype(np.uint32)


# Exponent bits, fraction bits, and bits stored.
FLOATS = {
    "f32": (8, 23, 32),
    "tf32": (8, 23, 32),  # The bits that tf32 lacks are set, to show whether they count.
    "bf16": (8, 7, 16),
    "f16": (5, 10, 16),
    "e4m3": (4, 3, 8),
}

# For each trial of a product: how far exponents stray, where they centre (as a share of the bias),
# and the share of zeros, subnormals, infinities and NaNs.
TRIALS = [(0, 0, 0), (1, 0, 0), (3, 0, 0), (6, 0, 0), (14, 0, 0), (3, 0, 0.02), (3, -0.52, 0), (2, 0.48, 0)]


def floats(kind, shape, spread, centre=0.0, special=0.0):
    """Random bit patterns, packed into words."""
    exponent_bits, fraction_bits, width = FLOATS[kind]
    shape = (*shape[:-1], shape[-1] * 32 // width)
    bias, top = (1 << exponent_bits - 1) - 1, (1 << exponent_bits) - 1
    exponent = np.clip(round(bias * (1 + centre)) + rng.integers(-spread, spread + 1, shape), 0, top - 1)
    fraction = rng.integers(0, 1 << fraction_bits, shape)
    odd = rng.random(shape) < special
    exponent = np.where(odd, rng.choice([0, top], shape), exponent)
    fraction = np.where(odd & (rng.random(shape) < 0.7), 0, fraction)
    bits = (rng.integers(0, 2, shape) << exponent_bits | exponent) << fraction_bits | fraction
    return bits.astype(f"<u{width // 8}").view(np.uint32)


def shuffles():
    for mode in ("up", "down", "bfly", "idx"):
        width = np.array([32, 32, 16, 8, 4, 2])[:, None]
        control = (WARP - width) << 8 | (0 if mode == "up" else 31)
        inputs = columns(words(6, WARP), rng.integers(0, 2 * WARP, (6, WARP)), control)
        name = f"shfl.sync.{mode}.b32"
        yield Probe(name, f"{name} %o0|%p, %i0, %i1, %i2, -1; selp.b32 %o1, 1, 0, %p;", inputs, 2)


def votes():
    inputs = columns(rng.random((4, WARP)) < np.array([0, 0.1, 0.9, 1])[:, None])
    for mode in ("all", "any", "uni"):
        name = f"vote.sync.{mode}.pred"
        yield Probe(name, f"setp.ne.b32 %p, %i0, 0; {name} %p, %p, -1; selp.b32 %o0, 1, 0, %p;", inputs, 1)
    yield Probe("vote.sync.ballot.b32", "setp.ne.b32 %p, %i0, 0; vote.sync.ballot.b32 %o0, %p, -1;", inputs, 1)
    for mode in ("add.s32", "min.s32", "max.s32", "min.u32", "max.u32"):
        yield Probe(f"redux.sync.{mode}", f"redux.sync.{mode} %o0, %i0, -1;", words(2, WARP, 1), 1)


def matrix_moves():
    address = "add.u32 %i0, %i0, %base;"
    for count in (1, 2, 4):
        for turn in ("", ".trans"):
            rows = columns(16 * np.array([rng.permutation(40)[:WARP]]))
            shape = f"sync.aligned.m8n8.x{count}{turn}.shared.b16"
            load = f"{address} ldmatrix.{shape} {registers('o', 0, count)}, [%i0];"
            yield Probe(f"ldmatrix.{shape}", load, rows, count, words(1, 160))
            store = f"{address} stmatrix.{shape} [%i0], {registers('i', 1, count)};"
            inputs = np.concatenate([rows, words(1, WARP, count)], axis=-1)
            yield Probe(f"stmatrix.{shape}", store, inputs, 0, words(1, 160), stores=True)
    name = "movmatrix.sync.aligned.m8n8.trans.b16"
    yield Probe(name, f"{name} %o0, %i0;", words(1, WARP, 1), 1)


def copies():
    """A thread copies from its own first four inputs to address %i4, and only %i5 bytes are real."""
    for cache, size in (("ca", 4), ("ca", 8), ("ca", 16), ("cg", 16)):
        places = columns(size * np.array([rng.permutation(40)[:WARP]]), np.arange(WARP) % (size + 1), 0, 0)
        inputs = np.concatenate([words(1, WARP, 4), places], axis=-1)
        body = f"""add.u32 %i4, %i4, %base; cp.async.{cache}.shared.global [%i4], [%in], {size}, %i5;
                   cp.async.commit_group; cp.async.wait_group 0;"""
        yield Probe(f"cp.async.{cache}.shared.global.{size}", body, inputs, 0, words(1, 160), stores=True)


def conversions():
    values = np.stack([floats("f32", (WARP, 2), spread, 0, 0.15) for spread in (2, 9, 9, 24, 24, 127)])
    for dropped in (13, 16, 20, 21):  # Ties, for each narrower type.
        ties = floats("f32", (1, WARP, 2), 6) >> dropped << dropped | 1 << dropped - 1
        values = np.concatenate([values, ties.astype(np.uint32)])
    for name in ("cvt.rn.bf16x2.f32", "cvt.rn.f16x2.f32"):
        yield Probe(name, f"{name} %o0, %i0, %i1;", values, 1)
    for name in ("cvt.rn.satfinite.e4m3x2.f32", "cvt.rn.satfinite.e5m2x2.f32"):
        yield Probe(name, f"{name} %h, %i0, %i1; cvt.u32.u16 %o0, %h;", values, 1)
    name = "cvt.rna.tf32.f32"
    yield Probe(name, f"{name} %o0, %i0; {name} %o1, %i1;", values, 2)


def product_operands(kind, total, threads, operand_words, sum_words):
    trials = []
    for spread, centre, special in TRIALS:
        operands = floats(kind, (threads, operand_words), spread, centre, special)
        sum_centre = 2 * centre if FLOATS[kind][0] == FLOATS[total][0] else 0
        sums = floats(total, (threads, sum_words), spread, sum_centre, special)
        sums[rng.random(sums.shape) < 0.25] = 0
        trials.append(np.concatenate([operands, sums], axis=-1))
    return np.stack(trials)


def products():
    def probe(name, inputs, a, b, c):
        operands = ", ".join([registers("o", 0, c), registers("i", 0, a), registers("i", a, b)])
        return Probe(name, f"{name} {operands}, {registers('i', a + b, c)};", inputs, c)

    for depth, kind, total in (
        (16, "bf16", "f32"),
        (16, "f16", "f32"),
        (16, "f16", "f16"),
        (8, "bf16", "f32"),
        (8, "f16", "f32"),
        (8, "tf32", "f32"),
        (4, "tf32", "f32"),
    ):
        b, c = depth * FLOATS[kind][2] // 128, FLOATS[total][2] // 8
        name = f"mma.sync.aligned.m16n8k{depth}.row.col.{total}.{kind}.{kind}.{total}"
        yield probe(name, product_operands(kind, total, WARP, 3 * b, c), 2 * b, b, c)
    for types in ("s32.s8.s8.s32", "s32.u8.s8.s32", "satfinite.s32.s8.s8.s32"):
        inputs = words(2, WARP, 10)
        inputs[1, :, 6:] = (1 << 31) + rng.integers(-30000, 30000, (WARP, 4))  # About to overflow.
        yield probe(f"mma.sync.aligned.m16n8k32.row.col.{types}", inputs, 4, 2, 4)


def descriptor(start, leading, stride, swizzle):
    """The two words of a wgmma operand in shared memory."""
    return [start >> 4 | leading >> 4 << 16, stride >> 4 | {0: 0, 128: 1, 64: 2, 32: 3}[swizzle] << 30]


def warpgroup_products():
    """The inputs are B's descriptor, then A's descriptor and two spare words or A's fragment, then the sums."""

    def probe(kind, width, inputs, shared, a_in_registers=False, transposed=False):
        depth, sums = 256 // FLOATS[kind][2], width // 2
        name = f"wgmma.mma_async.sync.aligned.m64n{width}k{depth}.f32.{kind}.{kind}"
        flags = [int(transposed)] * (0 if depth != 16 else 1 if a_in_registers else 2)
        a = registers("i", 2, 4) if a_in_registers else "%a"
        body = "".join(f"mov.b32 %o{n}, %i{6 + n}; " for n in range(sums))
        body += f"""shr.u32 %at, %base, 4; add.u32 %i0, %i0, %at; mov.b64 %b, {{%i0, %i1}};
            add.u32 %at, %i2, %at; mov.b64 %a, {{%at, %i3}}; wgmma.fence.sync.aligned;
            {name} {", ".join(map(str, [registers("o", 0, sums), a, "%b", 1, 1, 1, *flags]))};
            wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"""
        suffix = ".registers" * a_in_registers + ".transposed" * transposed
        return Probe(name + suffix, body, inputs, sums, shared)

    def through_shared_memory(kind, width, layouts, transposed=False):
        inputs = np.stack([floats("f32", (128, 6 + width // 2), 3) for _ in layouts])
        inputs[:, :, :6] = np.array([[*b, *a, 0, 0] for a, b in layouts])[:, None]
        return probe(kind, width, inputs, floats(kind, (len(layouts), 2048), 3), transposed=transposed)

    plain = (descriptor(0, 128, 256, 0), descriptor(2048, 512, 128, 0))
    # A swizzled row holds several steps of the depth, which the start address chooses among.
    swizzled = [
        (descriptor(step, 16, 8 * row, row), descriptor(2048 + row - 32 - step, 16, 8 * row, row))
        for row, step in ((32, 0), (64, 32), (128, 0), (128, 64))
    ]
    yield through_shared_memory("bf16", 16, [plain, *swizzled])
    turned = [(descriptor(0, 16 * row, 8 * row, row), descriptor(4096, 8 * row, 2048, row)) for row in (32, 64, 128)]
    yield through_shared_memory("bf16", 32, [plain, *turned], transposed=True)
    for kind in ("bf16", "f16", "tf32", "e4m3"):
        b = np.broadcast_to(np.array(descriptor(0, 128, 256, 0), np.uint32), (len(TRIALS), 128, 2))
        inputs = np.concatenate([b, product_operands(kind, "f32", 128, 4, 4)], axis=-1)
        shared = np.stack([floats(kind, (64,), *trial) for trial in TRIALS])
        yield probe(kind, 8, inputs[2:], shared[2:], a_in_registers=True)


def kernel(index, probe):
    _, threads, count = probe.inputs.shape
    size = 0 if probe.shared is None else 4 * probe.shared.shape[1]

    def for_each_word(label, move):
        return f"""shl.b32 %at, %thread, 2;
        {label}: setp.ge.u32 %p, %at, {size}; @%p bra {label}_end;
            cvt.u64.u32 %a, %at; add.u64 %a, %a, %image; add.u32 %to, %base, %at; {move}
            add.u32 %at, %at, {4 * threads}; bra {label};
        {label}_end:"""

    return f"""
    .visible .entry probe{index}(.param .u64 inputs, .param .u64 outputs, .param .u64 images) {{
        .shared .align 1024 .b8 memory[8192];
        .reg .b32 %i<32>, %o<32>, %thread, %block, %base, %at, %to, %word;
        .reg .b64 %in, %out, %image, %a, %b;
        .reg .b16 %h;
        .reg .pred %p;
        ld.param.u64 %in, [inputs]; ld.param.u64 %out, [outputs]; ld.param.u64 %image, [images];
        mov.u32 %thread, %tid.x; mov.u32 %block, %ctaid.x; mov.u32 %base, memory;
        mad.lo.u32 %at, %block, {threads}, %thread;
        mad.wide.u32 %in, %at, {4 * count}, %in; mad.wide.u32 %out, %at, {4 * probe.outputs}, %out;
        mad.wide.u32 %image, %block, {size}, %image;
        {for_each_word("fill", "ld.global.b32 %word, [%a]; st.shared.b32 [%to], %word;")}
        fence.proxy.async; bar.sync 0;
        {" ".join(f"ld.global.b32 %i{n}, [%in+{4 * n}];" for n in range(count))}
        {probe.body}
        {" ".join(f"st.global.b32 [%out+{4 * n}], %o{n};" for n in range(probe.outputs))}
        bar.sync 0;
        {for_each_word("drain", "ld.shared.b32 %word, [%to]; st.global.b32 [%a], %word;")}
        ret;
    }}"""


def record(probes, ptx):
    driver = ctypes.CDLL("libcuda.so.1")

    def call(name, *arguments):
        if status := getattr(driver, name)(*arguments):
            sys.exit(f"{name} failed with CUDA error {status}")

    def handle(name, *arguments):
        result = ctypes.c_void_p()
        call(name, ctypes.byref(result), *arguments)
        return result

    call("cuInit", 0)
    call("cuCtxSetCurrent", handle("cuDevicePrimaryCtxRetain", 0))
    module = handle("cuModuleLoadData", ptx.encode())
    recording = {}
    for index, probe in enumerate(probes):
        trials, threads, _ = probe.inputs.shape
        shared = np.zeros(0, np.uint32) if probe.shared is None else probe.shared.copy()
        arrays = [np.ascontiguousarray(probe.inputs), np.zeros((trials, threads, probe.outputs), np.uint32), shared]
        buffers = [handle("cuMemAlloc_v2", ctypes.c_size_t(array.nbytes + 1)) for array in arrays]
        for array, buffer in zip(arrays, buffers, strict=True):
            call("cuMemcpyHtoD_v2", buffer, array.ctypes, ctypes.c_size_t(array.nbytes))
        function = handle("cuModuleGetFunction", module, f"probe{index}".encode())
        parameters = (ctypes.c_void_p * 3)(*map(ctypes.addressof, buffers))
        call("cuLaunchKernel", function, trials, 1, 1, threads, 1, 1, 0, None, parameters, None)
        for array, buffer in zip(arrays, buffers, strict=True):
            call("cuMemcpyDtoH_v2", array.ctypes, buffer, ctypes.c_size_t(array.nbytes))
        parts = {"in": arrays[0], "out": arrays[1], "shared": probe.shared, "stored": shared if probe.stores else None}
        recording |= {f"{probe.name}/{part}": array for part, array in parts.items() if array is not None}
    return recording


def main():
    families = (shuffles, votes, matrix_moves, copies, conversions, products, warpgroup_products)
    probes = [probe for family in families for probe in family()]
    assert all(probe.inputs.dtype == np.uint32 for probe in probes)
    ptx = ".version 8.0\n.target sm_90a\n.address_size 64\n" + "".join(kernel(*each) for each in enumerate(probes))
    if sys.argv[1] == "--ptx":
        print(ptx)
    else:
        np.savez_compressed(sys.argv[1], **record(probes, ptx))


if __name__ == "__main__":
    main()
