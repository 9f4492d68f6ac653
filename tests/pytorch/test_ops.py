"""Each family of lowerings gives eager mode's results, and leaves nothing to PyTorch."""

import math

import pytest
import torch
from checks import compiled, expect_eager, group_counts, left_to_pytorch
from torch import nn
from torch.nn import functional

SPECIAL = [0.0, -0.0, 0.5, -0.5, 1.0, -1.5, 2.5, 3.0, -7.25, math.inf, -math.inf, math.nan]
UNARY = """abs acos acosh asin asinh atan atanh ceil cos cosh erf erfc exp expm1 floor isinf isnan
log log1p logical_not neg reciprocal relu round rsqrt sigmoid sign sin sinh sqrt tan tanh trunc"""
BINARY = "add sub mul div maximum minimum fmod remainder eq ne lt le gt ge logical_and logical_xor"


def arithmetic():
    x = torch.tensor(SPECIAL)

    def function(x, y):
        unary = [getattr(torch, name)(x) for name in UNARY.split()]
        binary = [getattr(torch, name)(x, y) for name in [*BINARY.split(), "pow", "atan2"]]
        return (
            unary,
            binary,
            x.clamp(-1, 2),
            x.clamp(min=y),
            torch.where(x > y, x, 2),
            x.add(y, alpha=3),
            x**0.5,
            x**-0.5,
        )

    return function, x, x[:, None].clone()


def activations():
    names = "elu gelu hardsigmoid hardswish leaky_relu mish relu6 silu softplus"

    def function(x):
        plain = [getattr(functional, name)(x) for name in names.split()]
        return plain, functional.gelu(x, approximate="tanh")

    return function, torch.randn(40) * 3


def integers():
    def function(x, y):
        binary = [getattr(torch, name)(x, y) for name in BINARY.split()]
        bits = x & y, x | 3, x ^ y, ~x, x << 2, x >> 1, (x > 0) + (y > 0), (x > 0) * (y > 0)
        rounded = x // y, x.div(y, rounding_mode="trunc")
        wrapped = [(x * 50.5).to(dtype) for dtype in (torch.int8, torch.uint8, torch.uint16)]
        return binary, bits, rounded, wrapped, x.isinf(), x + 0.5, x > 0.5, x.to(torch.uint8) - 9

    return function, torch.arange(-7, 8, dtype=torch.int32), torch.tensor([[-3], [2]])


def views():
    def function(x):
        moved = x.permute(2, 0, 1), x[-1, 1:, -3::2], x[:, 9:], x.flip(0, -1), x.repeat(2, 1, 2, 1)
        parts = *x.split(3, -1), *x.unbind(1), x[None].squeeze(), x.roll(1, 2), x.triu(1)
        padded = functional.pad(x, (2, -1, 0, 1), value=3), functional.pad(x, (2, 1), "reflect")
        joined = torch.cat([x, torch.empty(0), x.long()], -2), torch.stack([x, x], 1)
        return [each * 2 for each in (*moved, *parts, *padded, *joined)]

    return function, torch.randn(2, 3, 5)


def indexing():
    def function(x, rows, columns):
        read = (
            x[rows],
            x[:, rows, columns - 5],
            x[rows[:, None], :, columns],
            x.index_select(-1, rows),
        )
        at = columns.expand(2, 2, 2)
        written = x.clone(), x.clone(), x.clone(), x.clone()
        written[0][rows, :, columns] = 7
        written[1][:, 1:3] = x[0, :2]
        written[2][..., 1::2] = 0
        written[3][x[..., 0] > 0] = -1
        added = x.index_put((rows * 0,), x[:2], accumulate=True), x.scatter_add(2, at, x)
        return read, written, added, x.gather(2, at), x.scatter(2, at, 9), x.scatter(2, at, x)

    return function, torch.randn(3, 4, 5), torch.tensor([2, 0]), torch.tensor([1, 4])


def reductions():
    def function(x):
        totals = (
            x.sum(),
            x.mean((0, -1), True),
            x.prod(1),
            (x > 0).sum(0),
            x.cumsum(1),
            x.norm(dim=1),
        )
        extremes = x.amax(0), x.min(), *x.max(1), *x.min(-1, True), x.argmax(), x.round().argmin(2)
        spreads = x.std(1), *torch.var_mean(x, 0, correction=0), x.logsumexp(2)
        return (
            totals,
            extremes,
            spreads,
            (x > 1).any(1),
            (x > -1).all(),
            x.softmax(0),
            x.log_softmax(-1),
        )

    return function, torch.randn(3, 4, 5)


def windows():
    def function(x, weight, bias):
        return (
            functional.conv2d(x, weight, bias, (2, 1), (1, 2), (1, 2), groups=2),
            functional.conv1d(x[:, :2, 0], weight[..., 0], padding="same"),
            functional.conv_transpose2d(x, weight, bias, 2, 1, 1, groups=2),
            functional.max_pool2d(x, 3, 2, 1, ceil_mode=True),
            functional.avg_pool2d(x[0], (3, 2), 2, 1, ceil_mode=True, count_include_pad=False),
            functional.adaptive_avg_pool2d(x, (3, 2)),
            functional.adaptive_avg_pool2d(x.to(memory_format=torch.channels_last), 1) * 2,
            functional.interpolate(x, scale_factor=2, mode="bilinear"),
        )

    return function, torch.randn(2, 4, 9, 8), torch.randn(4, 2, 3, 3), torch.randn(4)


def normalizations():
    def function(x, weight, bias):
        return (
            functional.layer_norm(x, [4], weight, bias),
            functional.layer_norm(x, [4, 4], eps=0.1),
            functional.rms_norm(x, [4], weight),
            functional.group_norm(x, 2, weight, bias),
            functional.instance_norm(x, weight=weight, bias=bias),
            functional.batch_norm(x, bias, weight.abs()),
            torch.addmm(bias, x[0], x[1], beta=2, alpha=3),
            torch.addmm(bias * math.nan, x[0], x[1], beta=0),
        )

    return function, torch.randn(3, 4, 4), torch.randn(4), torch.randn(4)


def attention():
    def function(query, key, mask):
        attend = functional.scaled_dot_product_attention
        return (
            attend(query, key, key, is_causal=True, enable_gqa=True),
            attend(query, key, key, mask, scale=0.3, enable_gqa=True),
            attend(query, key, key, mask[:, :1], enable_gqa=True),
        )

    mask = torch.ones(3, 5).tril(-1).bool()  # The first query sees no key.
    return function, torch.randn(2, 4, 3, 8), torch.randn(2, 2, 5, 8), mask


def new_tensors():
    def function(x):
        ranges = (
            torch.arange(0.1, 2, 0.3),
            torch.arange(9, 0, -2),
            torch.eye(3),
            torch.tensor([1, 2]) + 1,
        )
        return (
            ranges,
            torch.full_like(x, 2),
            x.new_zeros(2, 3),
            x.double() * 0.1,
            x.addcmul(x, x, value=2),
        )

    return function, torch.randn(3)


@pytest.mark.parametrize(
    "family",
    [
        arithmetic,
        activations,
        integers,
        views,
        indexing,
        reductions,
        windows,
        normalizations,
        attention,
        new_tensors,
    ],
)
def test_ops_match_eager_mode(family, caplog):
    function, *inputs = family()
    expect_eager(compiled(function), function, *inputs)
    assert left_to_pytorch(caplog) == []


@pytest.mark.large
@pytest.mark.parametrize(
    "family", [views, indexing, reductions, windows, normalizations, attention]
)
def test_ops_match_eager_mode_with_symbolic_sizes(family):
    function, *inputs = family()
    expect_eager(compiled(function, dynamic=True), function, *inputs)


@pytest.mark.parametrize("variant", [False, True])
@torch.no_grad()
def test_an_encoder_layer_is_compiled_with_any_mask(variant, caplog):
    options = {"activation": "gelu", "norm_first": True} if variant else {}
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True, **options).eval()
    for weight in layer.parameters():
        weight.add_(torch.randn_like(weight) / 4)
    future, padding = torch.ones(3, 3).triu(1).bool(), torch.tensor([[0, 0, 1], [0, 0, 0]]).bool()

    def function(x):
        return layer(x), layer(x, None, padding), layer(x, future, padding if variant else None)

    expect_eager(compiled(function), function, torch.randn(2, 3, 8))
    assert left_to_pytorch(caplog) == []


@pytest.mark.parametrize("options", [{"bias": False}, {"bidirectional": True, "batch_first": True}])
@torch._dynamo.config.patch(allow_rnn=True)
@torch.no_grad()
def test_an_lstm_is_compiled_if_dynamo_may_trace_it(options, caplog):
    model = nn.LSTM(5, 4, 2, **options)
    x = torch.randn(3, 2, 5)
    expect_eager(compiled(model, freezing=True), model, x, model(x)[1])
    assert (group_counts(caplog), left_to_pytorch(caplog)) == ([1], [])


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_16_bit_floats_are_rounded_once(dtype, caplog):
    def function(x):
        return x * 0.1, x == 0.1, x.sum(), x @ x.t(), x.softmax(1)

    x = torch.linspace(0.1, 2, 600).reshape(3, 200).to(dtype)
    found = expect_eager(compiled(function), function, x)
    assert torch.equal(found[0], x * 0.1)
    assert left_to_pytorch(caplog) == []


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_roots_of_special_16_bit_floats(dtype):
    def function(x):
        return x**0.5, x**-0.5

    expect_eager(compiled(function), function, torch.tensor([-0.0, -math.inf, 4]).to(dtype))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_ops_that_jump_read_rounded_16_bit_floats(dtype, caplog):
    def function(x):
        y = x * 1.1
        return x % 0.3, x.fmod(0.3), x**1.3, y.floor(), y.trunc(), y.long(), (y * 900).isinf()

    expect_eager(compiled(function), function, torch.linspace(1, 100, 600).to(dtype))
    assert left_to_pytorch(caplog) == []


def test_a_product_with_the_factor_0_is_not_read():
    def function(x):
        return torch.addmm(x, x * math.nan, x, alpha=0)

    x = torch.randn(3, 3)
    expect_eager(compiled(function), function, x)


def test_f64_keeps_its_digits():
    def function(x):
        return functional.layer_norm(x * 1e-3, [5]) * 0.1, functional.gelu(x), x.var(1)

    expect_eager(compiled(function), function, torch.randn(3, 5).double(), rtol=1e-12, atol=1e-14)
