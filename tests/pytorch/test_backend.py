"""What docs/pytorch.md promises."""

import copy
import gc
import os
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from checks import compiled, expect_eager, group_counts, left_to_pytorch, session_count
from torch import nn
from torch.autograd import forward_ad

import kiln
from kiln.torch._group import Group


def network():
    layers = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten(), nn.Linear(16, 5)
    return nn.Sequential(*layers).eval()


def images():
    return torch.randn(2, 3, 4, 4)


# Weights


@torch.no_grad()
def test_changed_weights_are_seen_without_compiling_again(caplog):
    model = network()
    fast = compiled(model)
    for change in [
        lambda: None,
        lambda: model[0].weight.mul_(2),
        lambda: model[4].weight.data.add_(1),
        lambda: model[1].running_mean.data.add_(1),
        lambda: setattr(model[4].weight, "data", torch.randn(5, 16)),
        lambda: model.load_state_dict(network().state_dict()),
        lambda: model.load_state_dict(network().state_dict(), assign=True),
    ]:
        change()
        expect_eager(fast, model, images())
    assert (group_counts(caplog), left_to_pytorch(caplog), session_count(caplog)) == ([1], [], 1)


@pytest.mark.parametrize("inductor_freezes", [False, True])
@torch.no_grad()
def test_freezing_makes_weights_constants(inductor_freezes):
    model, x = network(), images()
    with torch._inductor.config.patch(freezing=inductor_freezes):
        fast = compiled(model, freezing=True)
        before = expect_eager(fast, model, x)
        model[0].weight.data.zero_()
        model[1].running_mean.data.add_(1)
        assert torch.equal(fast(x), before)


@torch.no_grad()
def test_frozen_modules_that_share_a_graph_keep_their_own_weights(caplog):
    first, second = network(), network()
    for model in [first, second, first, second]:
        expect_eager(compiled(model, freezing=True), model, images())
    assert (group_counts(caplog), session_count(caplog)) == ([1], 2)


@torch.no_grad()
def test_a_frozen_module_takes_its_session_with_it():
    def sessions():
        gc.collect()
        return sum(len(each._sessions) for each in gc.get_objects() if type(each) is Group)

    kept, dropped = network(), network()
    for model in [dropped, kept]:
        compiled(model, freezing=True)(images())
    before, weight = sessions(), weakref.ref(dropped[0].weight)
    del dropped
    assert (sessions(), weight()) == (before - 1, None)


@torch.no_grad()
def test_a_change_to_frozen_weights_thaws_them_once(caplog):
    model = network()
    fast = compiled(model, freezing=True)
    for change in [
        lambda: None,
        lambda: model[1].running_mean.add_(1),
        lambda: model[4].weight.mul_(2),
        lambda: model.load_state_dict(network().state_dict()),
    ]:
        change()
        expect_eager(fast, model, images())
    assert (group_counts(caplog), session_count(caplog)) == ([1], 3)


def test_a_frozen_model_is_right_after_each_step_of_training():
    model = network()
    fast, optimizer = compiled(model, freezing=True), torch.optim.SGD(model.parameters(), 0.1)
    for _ in range(3):
        with torch.no_grad():
            expect_eager(fast, model.eval(), images())
        model.train()(images()).mean().backward()
        optimizer.step()


class Counter(nn.Module):
    def __init__(self, breaks_graph):
        super().__init__()
        self.breaks_graph = breaks_graph
        self.register_buffer("count", torch.zeros(3))
        self.step = nn.Parameter(torch.ones(3))

    def forward(self, x):
        self.count += self.step
        self.step *= 2
        if self.breaks_graph:
            torch._dynamo.graph_break()
        return x * self.count + self.step


@pytest.mark.parametrize("breaks_graph", [False, True])
@torch.no_grad()
def test_what_a_model_writes_is_not_frozen(breaks_graph):
    fast = torch.compile(Counter(breaks_graph), backend="kiln", options={"freezing": True})
    eager = Counter(breaks_graph)
    for _ in range(4):
        expect_eager(fast, eager, torch.randn(3))


def test_a_model_made_in_inference_mode_runs():
    with torch.inference_mode():
        model = network()
        expect_eager(compiled(model, freezing=True), model, images())


# Memory


def test_inputs_are_mutated_even_if_they_overlap():
    def function(x, y):
        x.mul_(2)
        y[1:].add_(x[:-1].sin())
        return x + y

    found = torch.randn(6)
    wanted = found.clone()
    torch.testing.assert_close(
        compiled(function)(found[:4], found[2:]), function(wanted[:4], wanted[2:])
    )
    torch.testing.assert_close(found, wanted)


def test_outputs_alias_what_they_do_in_eager_mode():
    def function(x):
        y = x * 2
        return x, x[1], x.clone(), y, y, y.t(), y[:, 1::2], y[0].expand(2, 4), x * 2, *y.split(2)

    def layouts(tensors):
        storages = [each.untyped_storage().data_ptr() for each in tensors]
        sharing = [storages.index(each) for each in storages]
        return sharing, [(each.stride(), each.storage_offset()) for each in tensors]

    x = torch.randn(3, 4)
    found = expect_eager(compiled(function), function, x)
    assert layouts([x, *found]) == layouts([x, *function(x)])


def test_each_call_gives_new_tensors_and_all_stay_resizable():
    fast, x = compiled(lambda x: (x + 1, torch.ones(3))), torch.zeros(3)
    for tensor in fast(x):
        tensor.resize_(100).fill_(7)
    assert [each.tolist() for each in fast(x)] == [[1, 1, 1]] * 2
    x.resize_(100)


STRIDED = {
    "transposed": lambda x: x.transpose(0, 3),
    "channels last": lambda x: x.contiguous(memory_format=torch.channels_last),
    "gaps": lambda x: x[1:, :, ::2, 1:].transpose(1, 2),
    "repeated": lambda x: x[:, :1].expand(2, 5, 4, 5),
    "overlapping": lambda x: x.unfold(3, 3, 1),
    "empty": lambda x: x[:, :0],
    "lazily negated": lambda x: torch.complex(x, x).conj().imag,
}


@pytest.mark.parametrize("arrange", STRIDED.values(), ids=STRIDED)
def test_odd_strides_are_read_and_kept(arrange):
    def function(x):
        return x.exp(), x.sum(2)

    x = arrange(torch.randn(2, 3, 4, 5))
    expect_eager(compiled(function), function, x, check_stride=x.numel() > 0)


def test_an_op_that_reads_strides_sees_those_of_eager_mode():
    def function(x):
        y = x.t() + 1
        y[1:, 1:][0] = 5
        strided = y.as_strided((2, 2), (1, 2), 1) * 2
        return strided, torch.slice_scatter(y[:, 1:], y[:1, 1:], 0, 0, 1)

    expect_eager(compiled(function), function, torch.randn(3, 4))


def test_a_chain_of_views_may_be_long():
    def function(x):
        x = x * 2
        for _ in range(sys.getrecursionlimit() // 3):
            x = x[1:]
        return x + 1, x

    expect_eager(compiled(function), function, torch.randn(sys.getrecursionlimit()))


# Gradients


@pytest.mark.parametrize("freezing", [False, True])
def test_training_follows_eager_mode(freezing):
    eager = network().train()
    model = copy.deepcopy(eager)
    fast = compiled(model, freezing=freezing)
    for _ in range(3):
        x, gradients = images().requires_grad_(), []
        for each in fast, eager:
            loss = nn.functional.cross_entropy(each(x), torch.tensor([1, 3]))
            loss.backward()
            gradients.append([x.grad, *(weight.grad for weight in each.parameters())])
            torch.optim.SGD(each.parameters(), 0.1).step()
            each.zero_grad()
            x.grad = None
        torch.testing.assert_close(*gradients)
    torch.testing.assert_close(model.state_dict(), eager.state_dict())


def test_attention_and_dropout_have_eager_gradients():
    def function(x):
        y = nn.functional.layer_norm(x, [8])
        y = nn.functional.scaled_dot_product_attention(y, y.sin(), x, is_causal=True)
        return nn.functional.dropout(y, 0.5).square().sum()

    fast = compiled(function, dynamic=True)
    for length in 5, 7:
        x, gradients = torch.randn(2, 3, length, 8, requires_grad=True), []
        for each in fast, function:
            torch.manual_seed(length)
            gradients.append(torch.autograd.grad(each(x), x))
        torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-4)


LOSSES = {
    "lazily negated": lambda y: (torch.complex(torch.ones(()), y).conj() * (1 + 2j)).real,
    "zeros without memory": torch.sgn,
}


@pytest.mark.parametrize("loss", LOSSES.values(), ids=LOSSES)
def test_a_gradient_need_not_be_a_plain_tensor(loss):
    x = torch.tensor(0.5, requires_grad=True)
    found, wanted = (
        torch.autograd.grad(loss(sine(x)), x) for sine in (compiled(torch.sin), torch.sin)
    )
    torch.testing.assert_close(found, wanted)


def test_gradients_may_come_in_a_batch():
    x = torch.randn(3)
    found = torch.autograd.functional.jacobian(compiled(torch.sin), x, vectorize=True)
    torch.testing.assert_close(found, x.cos().diag())


def test_forward_mode_keeps_its_derivatives():
    fast, x = compiled(torch.sin), torch.randn(3)
    fast(x)
    with forward_ad.dual_level():
        y = fast(forward_ad.make_dual(x, torch.ones(3)))
        torch.testing.assert_close(forward_ad.unpack_dual(y).tangent, x.cos())


def test_a_backward_graph_that_writes_in_place_keeps_its_order(caplog):
    class Scale(torch.autograd.Function):
        @staticmethod
        def forward(context, x, scale):
            context.save_for_backward(scale)
            return x * 2

        @staticmethod
        def backward(context, gradient):
            (scale,) = context.saved_tensors
            scaled = gradient * scale
            scale.add_(1)
            return scaled, None

    x, scale = torch.ones(2, requires_grad=True), torch.full([2], 3.0)
    compiled(lambda x, scale: Scale.apply(x, scale))(x, scale).sum().backward()
    assert (x.grad.tolist(), scale.tolist()) == ([3, 3], [4, 4])
    assert "writes in place" in caplog.text


# Ops that stay in PyTorch


@torch.library.custom_op("tests::reverse", mutates_args=())
def reverse(x: torch.Tensor) -> torch.Tensor:
    return x.flip(0)


reverse.register_fake(torch.empty_like)


def test_the_groups_around_an_unknown_op_are_as_large_as_can_be(caplog):
    def function(x):
        first = reverse(x.sin()).cos() + x.exp()
        second = torch.lgamma(x.abs() + 1) * 2
        return first + second

    expect_eager(compiled(function), function, torch.randn(5))
    assert group_counts(caplog) == [2]
    assert left_to_pytorch(caplog) == ["aten.lgamma.default", "tests.reverse.default"]


def test_complex_numbers_stay_in_pytorch(caplog):
    def function(x):
        return torch.fft.rfft(x * 2).abs().sqrt()

    expect_eager(compiled(function), function, torch.randn(8))
    assert group_counts(caplog) == [2]
    assert "Kiln has no torch.complex64" in caplog.text


def test_random_numbers_are_drawn_in_eager_order():
    def function(x):
        return torch.bernoulli(x.sigmoid()) * 2, torch.rand(4) + x, torch.randn_like(x)

    x = torch.randn(4)
    torch.manual_seed(1)
    found = compiled(function)(x)
    torch.manual_seed(1)
    torch.testing.assert_close(found, function(x))


# Sizes


def test_new_sizes_compile_nothing(caplog):
    def function(x, weight):
        rows, columns = x.shape
        y = torch.cat([x, x[:, 1:]], 1).reshape(-1)[: rows * columns // 2]
        totals = (x.softmax(1) * columns).sum(0) * weight
        return reverse(y) / rows**0.5 + torch.arange(len(y)), totals

    fast = compiled(function, dynamic=True)
    for shape in (4, 6), (7, 3), (50, 33):
        expect_eager(fast, function, torch.randn(shape), torch.tensor(2.0))
    assert left_to_pytorch(caplog) == ["tests.reverse.default"]
    assert (group_counts(caplog), session_count(caplog)) == ([2], 2)


def test_numbers_may_vary_and_be_negative_or_large(caplog):
    def function(x, start, offset):
        return x[start:] * 2, x[start] + offset

    fast = compiled(function, dynamic=True)
    for start, offset in (2, 5), (3, -7), (-2, 2**40), (-4, 3):
        expect_eager(fast, function, torch.arange(9), start, offset)
    assert left_to_pytorch(caplog) == []


def test_the_bounds_of_a_slice_may_be_far_outside_it(caplog):
    def function(x, limit):
        return x[:limit] * 2, x[limit:] * 2, x[-limit:] * 2

    fast = compiled(function, dynamic=True)
    for limit in 3, 7, 2**40:
        expect_eager(fast, function, torch.arange(5), limit)
    assert left_to_pytorch(caplog) == []


def test_pytorch_computes_the_sizes_that_kiln_cannot(caplog):
    def function(x):
        return nn.functional.interpolate(x, scale_factor=1.5) + 1

    fast = compiled(function, dynamic=True)
    for length in 5, 12:
        expect_eager(fast, function, torch.randn(2, 3, length))
    assert (group_counts(caplog), left_to_pytorch(caplog)) == ([1], [])


def test_sizes_may_depend_on_data(caplog):
    def function(x):
        positive = x[x > 0]
        return torch.cat([positive.log(), x]), positive.sum() * x.argmax().item()

    fast = compiled(function)
    for x in [1.0, -2, 3], [-1.0, -2, -3], [4.0, -2, -3]:
        expect_eager(fast, function, torch.tensor(x))
    assert {"aten._local_scalar_dense.default", "aten.index.Tensor"} <= {*left_to_pytorch(caplog)}
    assert not {"aten.cat.default", "aten.log.default"} & {*left_to_pytorch(caplog)}


# Control flow


def test_branches_and_loops_are_compiled(caplog):
    def function(x, limit):
        def step(count, y):
            return count + 1, torch.cond(y.sum() > 0, lambda: y - x.abs() * 2, lambda: y.exp())

        return torch.while_loop(lambda count, _: count < limit, step, (torch.tensor(0), x.sin()))

    fast = compiled(function, dynamic=True)
    for length, limit in (3, 0), (4, 1), (5, 6):
        expect_eager(fast, function, torch.randn(length), torch.tensor(limit))
    assert (group_counts(caplog), left_to_pytorch(caplog)) == ([1], [])


def test_a_branch_with_an_unknown_op_stays_in_pytorch(caplog):
    def function(x):
        return torch.cond(x.sum() > 0, reverse, torch.sin, (x,)) + 1

    expect_eager(compiled(function), function, torch.tensor([1.0, 2.0]))
    assert left_to_pytorch(caplog) == ["cond"]


# Errors and threads


@pytest.mark.parametrize("index", [-1, 4])
def test_an_index_out_of_range_is_an_error(index):
    fast = compiled(lambda ids, table: nn.functional.embedding(ids, table))
    with pytest.raises(kiln.Error, match="embedding"):
        fast(torch.tensor([index]), torch.ones(4, 2))
    assert fast(torch.tensor([3]), torch.ones(4, 2)).tolist() == [[1, 1]]


def test_an_integer_division_by_zero_is_an_error():
    with pytest.raises(kiln.Error, match="division by zero"):
        compiled(lambda x, y: x // y)(torch.tensor([1, 2]), torch.tensor([1, 0]))


def test_a_bound_that_does_not_fit_is_an_error():
    with pytest.raises(RuntimeError, match="overflow"):
        compiled(lambda x: x.clamp(max=300))(torch.tensor([200], dtype=torch.uint8))


def test_bad_options_are_named():
    with pytest.raises(Exception, match="freezing: expected a bool, got 'no'"):
        compiled(network(), freezing="no")(images())
    with pytest.raises(Exception, match="mode=fastest"):
        torch.compile(network(), backend="kiln", mode="fastest")(images())
    with pytest.raises(Exception, match="unknown options.*freeze"):
        compiled(network(), freeze=True)(images())
    with pytest.raises(kiln.Error, match="fast_maths"):
        compiled(network(), flags="--fast_maths")(images())


def test_threads_may_call_at_once():
    def function(x):
        return (x @ x).tanh()

    fast, inputs = compiled(function), torch.randn(8, 128, 128) / 8
    fast(inputs[0])
    with ThreadPoolExecutor(4) as pool:
        torch.testing.assert_close(torch.stack(list(pool.map(fast, inputs))), function(inputs))


def test_a_forked_worker_keeps_to_its_one_thread():
    """GCC's OpenMP library hangs if a child uses more, once its parent has done so."""

    class Threads(torch.utils.data.Dataset):
        def __getitem__(self, _index):
            before = len(os.listdir("/proc/self/task"))
            y = fast(x)
            return y, len(os.listdir("/proc/self/task")) - before

    fast, x = compiled(lambda x: (x @ x).tanh()), torch.randn(256, 256)
    wanted = fast(x)
    options = {"batch_size": None, "sampler": [0], "num_workers": 1, "timeout": 60}
    ((found, new_threads),) = torch.utils.data.DataLoader(Threads(), **options)
    torch.testing.assert_close(found, wanted)
    assert new_threads == 0
