"""Faults of kinds that other compilers have shipped, each with the right values."""

import numpy as np
import pytest
from numpy import inf, nan

import kiln.backend
from onnx_checks import MODES, parse

# A name, then the opset, the graph, its inputs and its results.
CASES = {
    "avgpool_ceil_divisor_opset18": (
        18,
        """(float[1,1,4] x) => (float[?,?,?] y) {
            y = AveragePool <ceil_mode = 1, count_include_pad = 1, kernel_shape = [3], pads = [1,
                1], strides = [2]> (x)
        }""",
        [np.float32([[[3.0, 6.0, 9.0, 12.0]]])],
        [np.float32([[[3.0, 9.0, 6.0]]])],
    ),
    "avgpool_ceil_divisor_opset19": (
        19,
        """(float[1,1,4] x) => (float[?,?,?] y) {
            y = AveragePool <ceil_mode = 1, count_include_pad = 1, kernel_shape = [3], pads = [1,
                1], strides = [2]> (x)
        }""",
        [np.float32([[[3.0, 6.0, 9.0, 12.0]]])],
        [np.float32([[[3.0, 9.0, 6.0]]])],
    ),
    "empty_contraction_and_sum": (
        18,
        """(float[3,0] x, float[0,2] w) => (float[?,?] y, float[?] r)
            <int64[1] a =  {1}>
{
            y = MatMul (x, w)
            r = ReduceSum <keepdims = 0> (x, a)
        }""",
        [np.zeros((3, 0), np.float32), np.zeros((0, 2), np.float32)],
        [np.float32([[0.0, 0.0], [0.0, 0.0], [0.0, 0.0]]), np.float32([0.0, 0.0, 0.0])],
    ),
    "float16_round_trip": (
        18,
        """(float[6] x) => (float[?] y) {
            t = Cast <to = 10> (x)
            y = Cast <to = 1> (t)
        }""",
        [np.float32([1e-09, 2049.0, 2051.0, 65519.0, 65520.0, -100000.0])],
        [np.float32([0.0, 2048.0, 2052.0, 65504.0, inf, -inf])],
    ),
    "hardmax_of_an_empty_row": (
        18,
        "(float[2,n] x) => (float[?,?] y) { y = Hardmax (x) }",
        [np.zeros((2, 0), np.float32)],
        [np.zeros((2, 0), np.float32)],
    ),
    "grid_sample_of_labels": (
        20,
        """(int32[1,1,1,2] x, float[1,1,2,2] grid) => (int32[?,?,?,?] y) {
            y = GridSample <mode = "nearest"> (x, grid)
        }""",
        [np.int32([[[[7, 2**31 - 1]]]]), np.float32([[[[0.4, 0], [-0.4, 0]]]])],
        [np.int32([[[[2**31 - 1, 7]]]])],
    ),
    "float16_power_keeps_an_odd_exponent": (
        18,
        "(float16[2] x, int64[2] n) => (float16[?] y) { y = Pow (x, n) }",
        [np.float16([-1, -1]), np.int64([2049, 2050])],
        [np.float16([-1, 1])],
    ),
    "float16_mean_does_not_overflow": (
        18,
        "(float16[1] x) => (float16[?] y) { y = Mean (x, x) }",
        [np.float16([60000])],
        [np.float16([60000])],
    ),
    "shrink_wraps_integers": (
        18,
        "(uint8[2] x) => (uint8[?] y) { y = Shrink <bias = 2.0> (x) }",
        [np.uint8([1, 5])],
        [np.uint8([255, 3])],
    ),
    "folded_mod_signs": (
        18,
        """() => (int64[?] y, float[?] r)
            <int64[3] a =  {-7,7,-7}, int64[3] c =  {4,-4,-4}, float[2] p =  {-7.5,7.5},
                float[2] q =  {2,-2}>
{
            y = Mod (a, c)
            r = Mod <fmod = 1> (p, q)
        }""",
        [],
        [np.int64([1, -1, -3]), np.float32([-1.5, 1.5])],
    ),
    "identity_transpose_before_matmul": (
        18,
        """(float[2,2] x) => (float[?,?] y)
            <float[2,2] w =  {5,6,7,8}, float[2] c =  {10,20}>
{
            t = Transpose <perm = [0, 1]> (x)
            m = MatMul (t, w)
            y = Add (m, c)
        }""",
        [np.float32([[1.0, 2.0], [3.0, 4.0]])],
        [np.float32([[29.0, 42.0], [53.0, 70.0]])],
    ),
    "int8_matmul_no_saturation": (
        18,
        """(uint8[1,4] x) => (int32[?,?] y)
            <int8[4,2] w = {120, -120, 120, -120, 120, -120, 120, -120}>
{
            y = MatMulInteger (x, w)
        }""",
        [np.uint8([[250, 250, 250, 250]])],
        [np.int32([[120000, -120000]])],
    ),
    "int_division_by_zero": (
        18,
        """(int32[3] x, int32[3] d) => (int32[?] y) {
            y = Div (x, d)
        }""",
        [np.int32([9, -9, 4]), np.int32([2, 0, 2])],
        [np.int32([4, 0, 2])],
    ),
    "int_division_truncates": (
        18,
        """(int32[3] x, int32[3] d) => (int32[?] y) {
            y = Div (x, d)
        }""",
        [np.int32([9, -9, 4]), np.int32([2, 2, -3])],
        [np.int32([4, -4, -1])],
    ),
    "int_min_by_minus_one": (
        18,
        """(int32[2] x, int32[2] d) => (int32[?] y, int32[?] r) {
            y = Div (x, d)
            r = Mod (x, d)
        }""",
        [np.int32([-2147483648, 12]), np.int32([-1, -1])],
        [np.int32([-2147483648, -12]), np.int32([0, 0])],
    ),
    "layernorm_large_mean": (
        18,
        """(float[1,4] x) => (float[?,?] y)
            <float[4] g =  {1,1,1,1}, float[4] c =  {0,0,0,0}>
{
            y = LayerNormalization <axis = -1, epsilon = 1e-05> (x, g, c)
        }""",
        [np.float32([[50000.0, 50002.0, 50004.0, 50006.0]])],
        [np.float32([[-1.3416394, -0.4472131, 0.4472131, 1.3416394]])],
    ),
    "layernorm_then_widening_mul": (
        17,
        """(float[2,1] x) => (float[?,?] y)
            <float two =  {2}, float e =  {1e-05}, float[3] g =  {1,2,3}>
{
            mu = ReduceMean <axes = [-1]> (x)
            d = Sub (x, mu)
            q = Pow (d, two)
            v = ReduceMean <axes = [-1]> (q)
            ve = Add (v, e)
            s = Sqrt (ve)
            n = Div (d, s)
            y = Mul (g, n)
        }""",
        [np.float32([[3.0], [-4.0]])],
        [np.float32([[0.0, 0.0, 0.0], [0.0, 0.0, 0.0]])],
    ),
    "log_of_exp_overflow": (
        18,
        """(float[3] x) => (float[?] y) {
            t = Exp (x)
            y = Log (t)
        }""",
        [np.float32([2.0, 95.0, -120.0])],
        [np.float32([2.0, inf, -inf])],
    ),
    "loop_scan_output_aliasing": (
        18,
        """(float[1] x, int64 m) => (float[?] y, float[?,?] r)
            <bool c = {1}>
{
            y, r = Loop (m, c, x) <body = b (int64 it, bool ci, float[1] v)
                => (bool co, float[1] vo, float[1] so) {
                co = Identity (ci)
                vo = Add (v, v)
                so = Identity (v)
            }>
        }""",
        [np.float32([3.0]), np.int64(4)],
        [np.float32([48.0]), np.float32([[3.0], [6.0], [12.0], [24.0]])],
    ),
    "negative_indices": (
        18,
        """(float[2,3] x, int64[2,1] a, int64[2,2] c, int64[1,1] e, float[1,3] up)
                => (float[?,?] y, float[?] r, float[?,?] s) {
            y = GatherElements <axis = 1> (x, a)
            r = GatherND (x, c)
            s = ScatterND (x, e, up)
        }""",
        [
            np.float32([[10.0, 20.0, 30.0], [40.0, 50.0, 60.0]]),
            np.int64([[-1], [-3]]),
            np.int64([[-1, -2], [0, -1]]),
            np.int64([[-1]]),
            np.float32([[7.0, 8.0, 9.0]]),
        ],
        [
            np.float32([[30.0], [40.0]]),
            np.float32([50.0, 30.0]),
            np.float32([[10.0, 20.0, 30.0], [7.0, 8.0, 9.0]]),
        ],
    ),
    "negative_zero_product": (
        18,
        """(float[3] x) => (float[?] y, float[?] r)
            <float z =  {-0}>
{
            y = Mul (x, z)
            r = Reciprocal (y)
        }""",
        [np.float32([6.0, -6.0, inf])],
        [np.float32([-0.0, 0.0, nan]), np.float32([-inf, inf, nan])],
    ),
    "softmax_infinite_rows": (
        18,
        """(float[3,4] x) => (float[?,?] y) {
            y = Softmax <axis = -1> (x)
        }""",
        [np.float32([[1.0, inf, 2.0, 3.0], [-inf, -inf, -inf, -inf], [-inf, -inf, 5.0, 5.0]])],
        [np.float32([[nan, nan, nan, nan], [nan, nan, nan, nan], [0.0, 0.0, 0.5, 0.5]])],
    ),
}


@MODES
@pytest.mark.parametrize("name", CASES)
def test_gives_the_right_values(name, flags):
    opset, graph, inputs, right_values = CASES[name]
    results = kiln.backend.run_model(parse(graph, opset), inputs, flags=flags)
    for result, expected in zip(results, right_values, strict=True):
        assert (result.dtype, result.shape) == (expected.dtype, expected.shape)
        if expected.dtype.kind != "f":
            np.testing.assert_array_equal(result, expected)
            continue
        np.testing.assert_allclose(result, expected, rtol=1e-5)
        zeros = expected == 0
        np.testing.assert_array_equal(np.signbit(result[zeros]), np.signbit(expected[zeros]))
