"""The corners of the com.microsoft ops, against ONNX Runtime's own kernels."""

import itertools

import numpy as np
import onnx
import pytest

import kiln
from onnx_checks import MODES, expect_like_onnxruntime, normal, one_node, plain_onnxruntime


def contrib(op, *inputs, **options):
    return one_node(f"com.microsoft.{op}", inputs, **options)


def expect_alike(model_and_feed, flags):
    model, feed = model_and_feed
    expect_like_onnxruntime(model, [feed], flags)


def expect_error(model_and_feed, message, flags=None):
    model, feed = model_and_feed
    with pytest.raises(kiln.Error, match=message):
        kiln.Session(model.SerializeToString(), flags=flags).run(None, feed)


# Attention and MultiHeadAttention


@MODES
@pytest.mark.parametrize("past", [0, 2])
@pytest.mark.parametrize(("queries", "keys"), [(1, 5), (3, 5), (3, 2)])
def test_causal_attention_with_more_or_fewer_keys_than_queries(queries, keys, past, flags):
    caches = normal(2, 2, 2, past, 4) if past else []
    inputs = [normal(2, queries, 8), *normal(2, 2, keys, 8), None, None, None, *caches]
    options = {"outputs": 3, "num_heads": 2, "unidirectional": 1}
    expect_alike(contrib("MultiHeadAttention", *inputs, **options), flags)


@MODES
def test_a_past_counts_without_outputs_for_the_present(flags):
    """ONNX Runtime's kernel joins the past to the new keys only in those outputs."""
    inputs = [*normal(3, 2, 1, 8), None, None, None, *normal(2, 2, 2, 3, 4)]
    whole, feed = contrib("MultiHeadAttention", *inputs, outputs=3, num_heads=2)
    model, _ = contrib("MultiHeadAttention", *inputs, num_heads=2)
    (result,) = kiln.Session(model.SerializeToString(), flags=flags).run(None, feed)
    np.testing.assert_allclose(result, plain_onnxruntime(whole).run(None, feed)[0], 1e-4, 2e-5)


@MODES
@pytest.mark.parametrize("penalty", [-2.0, float(np.finfo(np.float32).min)])
def test_a_query_that_sees_no_key(penalty, flags):
    mask = np.int32([[0, 0, 1], [0, 0, 0]])
    options = {"num_heads": 2, "unidirectional": 1, "mask_filter_value": penalty}
    expect_alike(contrib("MultiHeadAttention", *normal(3, 2, 3, 8), None, mask, **options), flags)


@MODES
def test_masks_that_are_vectors(flags):
    with_offsets = np.int32([3, 2, 0, 3, 6, 0, 3, 6])
    inputs = [*normal(3, 2, 3, 8), None, with_offsets]
    expect_alike(contrib("MultiHeadAttention", *inputs, num_heads=2), flags)
    starts_after_ends = np.int32([0, 1, 2, 3])
    inputs = [normal(2, 3, 8), normal(8, 24), normal(24), starts_after_ends]
    expect_alike(contrib("Attention", *inputs, num_heads=2, mask_filter_value=-3.0), flags)


@MODES
def test_a_square_mask_is_cut_to_the_last_queries(flags):
    """ONNX Runtime takes it only on a GPU, so its result here is for the part that counts."""
    square = np.int32(normal(2, 1, 7, 7) > -0.5)

    def attention(mask):
        inputs = [normal(2, 3, 8), normal(8, 24) / 3, normal(24), mask, normal(2, 2, 2, 2, 4)]
        return contrib("Attention", *inputs, outputs=2, num_heads=2)

    (model, feed), (cut, cut_feed) = attention(square), attention(square[:, 0, 2:5, :5])
    result = kiln.Session(model, flags=flags).run(None, feed)[0]
    np.testing.assert_allclose(result, plain_onnxruntime(cut).run(None, cut_feed)[0], 1e-4, 2e-5)


@MODES
def test_values_of_another_width_need_no_present(flags):
    inputs = [normal(2, 3, 8), normal(8, 20) / 3, normal(20)]
    model, feed = contrib("Attention", *inputs, num_heads=2, qkv_hidden_sizes=[8, 8, 4])
    model.graph.node[0].output.append("")
    expect_like_onnxruntime(model, [feed], flags)


def with_scores(*inputs, **options):
    """ONNX Runtime cannot infer the type of the fourth output."""
    model, feed = contrib("MultiHeadAttention", *inputs, outputs=4, num_heads=2, **options)
    model.graph.output[3].type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    return model, feed


def fixed_cache(steps, length, beams, mask=None):
    caches = normal(2, 6, 2, 7, 4)
    inputs = [*normal(3, 6, steps, 8), normal(24), mask, None, *caches, np.int32([length]), beams]
    return with_scores(*inputs, unidirectional=1)


BEAMS = np.random.default_rng(0).integers(0, 3, (2, 3, 7), np.int32)


@MODES
def test_scores_come_out_with_their_masks(flags):
    mask = np.int32([[1, 0, 1], [1, 1, 0]])
    inputs = [*normal(3, 2, 3, 8), None, mask, normal(1, 2, 3, 3)]
    expect_alike(with_scores(*inputs, unidirectional=1), flags)


@MODES
@pytest.mark.parametrize("length", [1, 4, 6])
def test_a_token_follows_its_beam_through_a_fixed_cache(length, flags):
    expect_alike(fixed_cache(1, length, BEAMS), flags)
    expect_alike(fixed_cache(1, length, BEAMS, np.int32(normal(6, length + 1) > -1)), flags)


@MODES
@pytest.mark.parametrize("length", [0, 2])
def test_a_prompt_goes_into_a_fixed_cache(length, flags):
    """ONNX Runtime heeds the length only for one token, so its result here is for a cut cache."""
    model, feed = fixed_cache(3, length, None)
    pasts = [feed[name][:, :, :length] for name in ("x6", "x7")]
    cut, cut_feed = with_scores(
        *[feed[f"x{i}"] for i in range(4)], None, None, *pasts, unidirectional=1
    )
    expected = plain_onnxruntime(cut).run(None, cut_feed)
    for i, name in [(1, "x6"), (2, "x7")]:
        expected[i] = np.concatenate([expected[i], feed[name][:, :, length + 3 :]], 2)
    for pair in zip(kiln.Session(model, flags=flags).run(None, feed), expected, strict=True):
        np.testing.assert_allclose(*pair, 1e-4, 2e-5, strict=True)


@MODES
def test_a_fixed_cache_refuses_what_does_not_fit(flags):
    expect_error(fixed_cache(1, 7, BEAMS), "past_sequence_length plus the new tokens", flags)
    expect_error(fixed_cache(1, 3, BEAMS + 1), "index 3", flags)
    expect_error(fixed_cache(1, 3, BEAMS[:1]), "beams and the batch", flags)


# RotaryEmbedding


def rotary(x, width, positions=((0, 4, 2), (5, 1, 1)), **options):
    return contrib("RotaryEmbedding", x, np.int64(positions), *normal(2, 9, width), **options)


@MODES
@pytest.mark.parametrize("shape", [(2, 3, 16), (2, 2, 3, 8)])
@pytest.mark.parametrize(("width", "interleaved"), list(itertools.product([2, 4], [0, 1])))
def test_only_the_rotary_dimension_is_rotated(shape, width, interleaved, flags):
    options = {"rotary_embedding_dim": 4, "num_heads": 2, "interleaved": interleaved, "scale": 2.0}
    expect_alike(rotary(normal(*shape), width, **options), flags)


def test_rotation_refuses_what_does_not_fit():
    x = normal(2, 2, 3, 8)
    expect_error(rotary(x, 2, rotary_embedding_dim=8, num_heads=2), "rotary_embedding_dim")
    expect_error(rotary(x, 2), "half of a head")
    expect_error(rotary(x, 4, [[0, 1, 2], [-1, 0, 1]]), "index -1")


# GroupQueryAttention


def grouped(
    steps,
    cache,
    last_steps,
    total,
    positions=None,
    sinks=None,
    has_keys=True,
    bias=None,
    counts=None,
    **options,
):
    """A `cache` of None is omitted."""
    batch = len(last_steps)
    caches = [None, None] if cache is None else normal(2, batch, 2, cache, 16)
    inputs = [normal(batch, steps, 64), *normal(2, batch, steps * has_keys, 32), *caches]
    inputs += [np.int32(last_steps), np.int32(total), *normal(2, 20, 8)]
    inputs += [None if positions is None else np.int64(positions), bias, sinks]
    inputs += [] if counts is None else [None] * 4 + [np.int32(counts)]
    options = {"num_heads": 4, "kv_num_heads": 2, "do_rotary": 1, **options}
    return contrib("GroupQueryAttention", *inputs, outputs=3 + ("qk_output" in options), **options)


GROUPED = {
    "first_prompt_takes_one_position": grouped(3, 0, [2, 2], 3, [[4, 1, 7], [2, 9, 3]]),
    "first_prompt_without_cache": grouped(3, None, [2, 2], 3, [[4, 1, 7], [2, 9, 3]]),
    "first_prompt_of_one_token": grouped(1, 0, [0, 0], 1, [[4], [2]]),
    "later_prompt_takes_all_positions": grouped(2, 4, [5], 6, [[7, 3]]),
    "token_takes_its_position": grouped(1, 4, [4, 4], 5, [[4], [9]]),
    "too_many_positions": grouped(1, 4, [4, 4], 5, [[4, 1, 2], [9, 3, 3]]),
    "padded_prompt": grouped(4, 0, [3, 1], 4),
    "padded_prompt_in_a_window": grouped(4, 0, [3, 0], 4, local_window_size=2),
    "padded_prompt_not_causal": grouped(4, 0, [3, 1], 4, causal=0),
    "prompt_in_a_roomy_cache": grouped(3, 6, [2, 2], 3),
    "uneven_entries": grouped(1, 8, [4, 2], 5),
    "borrowed_cache": grouped(1, 8, [4, 2], 5, has_keys=False),
    "borrowed_cache_of_a_padded_prompt": grouped(3, 3, [2, 1], 3, has_keys=False),
    "borrowed_cache_in_a_window": grouped(2, 6, [5], 6, has_keys=False, local_window_size=2),
    "smooth": grouped(3, 0, [2], 3, smooth_softmax=1),
    "sinks": grouped(3, 0, [2, 2], 3, sinks=normal(4), local_window_size=2),
}
for kind in (1, 2):
    GROUPED |= {
        f"scores_{kind}_of_a_padded_prompt": grouped(4, 0, [3, 1], 4, qk_output=kind),
        f"scores_{kind}_in_a_window": grouped(4, 0, [3, 3], 4, local_window_size=2, qk_output=kind),
        f"scores_{kind}_not_causal": grouped(4, None, [3, 1], 4, causal=0, qk_output=kind),
        f"scores_{kind}_of_uneven_entries": grouped(
            1, 8, [4, 2], 5, sinks=normal(4), qk_output=kind
        ),
        f"scores_{kind}_with_a_cap_and_a_bias": grouped(
            2, 8, [5], 6, bias=normal(1, 4, 2, 6), softcap=1.0, qk_output=kind
        ),
    }


@MODES
@pytest.mark.parametrize("name", GROUPED)
def test_group_query_attention(name, flags):
    expect_alike(GROUPED[name], flags)


@MODES
def test_the_unused_room_of_a_cache_may_hold_anything(flags):
    model, feed = grouped(1, 8, [4, 2], 5)
    for name in ("x3", "x4"):
        feed[name][0, :, 4:] = feed[name][1, :, 2:] = np.nan
    expect_like_onnxruntime(model, [feed], flags)


@MODES
@pytest.mark.parametrize(
    ("lengths", "message"),
    [
        ((1, 4, [6], 7), "total_sequence_length and the cache plus the new tokens"),
        ((1, None, [3], 4), "total_sequence_length and the cache plus the new tokens"),
        ((3, 4, [1], 2), "new tokens and total_sequence_length"),
        ((1, 8, [6], 5), "seqlens_k"),
        ((1, 4, [-1], 5), "seqlens_k"),
        ((3, 4, [1], 7), "seqlens_k"),
    ],
)
def test_lengths_must_fit_the_cache(lengths, message, flags):
    expect_error(grouped(*lengths, do_rotary=0), message, flags)


@MODES
@pytest.mark.parametrize(
    ("cache", "last_steps", "total", "counts", "options"),
    [
        (8, [4, 2, 3], 8, [2, 3, 0], {}),
        (8, [5, 0, 3], 6, [1, 1, 3], {"local_window_size": 2}),
        (2, [3, 4, 0], 9, [2, 3, 1], {"bias": normal(3, 1, 3, 9)}),
        (30, [19, 2, 3], 20, [1, 3, 2], {}),
        (8, [1, 2, 0], 3, [2, 3, 1], {"positions": [[4, 1, 7], [2, 9, 3], [5, 0, 0]]}),
    ],
)
def test_padded_chunks_agree_wherever_results_are_specified(
    cache, last_steps, total, counts, options, flags
):
    model, feed = grouped(3, cache, last_steps, total, counts=counts, **options)
    expected = plain_onnxruntime(model).run(None, feed)
    for entry, count in enumerate(counts):
        for name in ("x0", "x1", "x2"):
            feed[name][entry, count:] = np.nan
    results = kiln.Session(model, flags=flags).run(None, feed)
    assert [each.shape for each in results] == [each.shape for each in expected]
    for entry, (count, last) in enumerate(zip(counts, last_steps)):
        cached = np.s_[entry, :, : last + 1]
        for result, wanted, part in zip(results, expected, [np.s_[entry, :count], cached, cached]):
            np.testing.assert_allclose(result[part], wanted[part], 1e-4, 2e-5)


@MODES
@pytest.mark.parametrize(("last", "count"), [(4, 4), (4, -1), (1, 3), (7, 1), (8, 3), (-1, 0)])
def test_a_padded_chunk_must_fit(last, count, flags):
    expect_error(grouped(3, 8, [last], 8, counts=[count], do_rotary=0), "query_seqlens", flags)


def test_scores_need_their_attribute():
    expect_error(grouped(3, 0, [2], 3, qk_output=0), "qk_output")


def test_a_quantized_cache_is_refused():
    expect_error(grouped(3, 0, [2], 3, k_quant_type="PER_TENSOR"), "k_quant_type")


# Normalization


@MODES
@pytest.mark.parametrize("op", ["SkipLayerNormalization", "SkipSimplifiedLayerNormalization"])
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_statistics_after_a_skip_are_f32(op, dtype, flags):
    x = dtype([[[1, 3, 5, 7.5], [2, 2, 6, 6]]])
    model, feed = contrib(op, x, x, np.ones(4, dtype), outputs=4)
    results = kiln.Session(model.SerializeToString(), flags=flags).run(None, feed)
    assert [result.dtype for result in results] == [dtype, np.float32, np.float32, dtype]
    for result, expected in zip(results, plain_onnxruntime(model).run(None, feed), strict=True):
        tolerance = 1e-3 if expected.dtype == np.float16 else 1e-5
        np.testing.assert_allclose(result, expected, tolerance, strict=True)


@MODES
def test_the_mask_index_of_an_embedding_counts_ones(flags):
    ids, mask = np.int32([[1, 2, 3], [0, 1, 2]]), np.int32([[1, 0, 1], [1, 2, 0]])
    inputs = [ids, None, *normal(2, 5, 4), None, *normal(2, 4), mask]
    expect_alike(contrib("EmbedLayerNormalization", *inputs, outputs=3, mask_index_type=1), flags)


# Quantized layers


def expect_codes_alike(model, feed, flags):
    """A rounding may go either way."""
    (result,) = kiln.Session(model.SerializeToString(), flags=flags).run(None, feed)
    np.testing.assert_allclose(result, plain_onnxruntime(model).run(None, feed)[0], atol=1)


def quantized(op, result_scale, **options):
    codes = np.random.default_rng(0).integers(0, 256, (2, 6, 6, 6), np.uint8)
    inputs = [codes, np.float32(0.02), np.uint8(3), np.float32(result_scale), np.uint8(0)]
    return contrib(op, *inputs, constants=[1, 2, 3, 4], **options)


@MODES
def test_a_quantized_softmax_of_an_early_opset_takes_the_last_axis(flags):
    model, feed = quantized("QLinearSoftmax", 1 / 256)
    model.graph.node[0].attribute.append(onnx.helper.make_attribute("opset", 11))
    expect_codes_alike(model, feed, flags)


@MODES
@pytest.mark.parametrize("channels_last", [0, 1])
def test_a_quantized_average_counts_its_overhang_as_padding(channels_last, flags):
    window = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1, 1, 1, 1], "ceil_mode": 1}
    options = {"count_include_pad": 1, "channels_last": channels_last}
    expect_codes_alike(*quantized("QLinearAveragePool", 0.02, **window, **options), flags)


# MatMulNBits


@MODES
def test_rows_take_the_zero_point_of_the_group_that_they_name(flags):
    """With g_idx, ONNX Runtime heeds zero points only if they are floats."""
    random = np.random.default_rng(0)
    codes = random.integers(0, 256, (3, 4, 8), np.uint8)
    zero_points = random.integers(0, 16, (3, 4), np.uint8)
    groups = np.int32(random.permutation(64) // 16)

    def product(points):
        inputs = [normal(2, 64), codes, normal(12), points.ravel(), groups]
        sizes = {"K": 64, "N": 3, "bits": 4, "block_size": 16}
        return contrib("MatMulNBits", *inputs, constants=[1, 2, 3, 4], **sizes)

    as_floats, feed = product(np.float32(zero_points))
    packed, _ = product(zero_points[:, ::2] | zero_points[:, 1::2] << 4)
    (expected,) = plain_onnxruntime(as_floats).run(None, feed)
    for model in (as_floats, packed):
        (result,) = kiln.Session(model.SerializeToString(), flags=flags).run(None, feed)
        np.testing.assert_allclose(result, expected, rtol=1e-4)
