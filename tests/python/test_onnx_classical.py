"""The ops of ai.onnx.ml, against ONNX Runtime."""

import numpy as np
import onnx
import pytest

import kiln
from command_line import command
from onnx_checks import MODES, expect_like_onnxruntime, normal, one_node, parse, plain_onnxruntime
from test_onnxruntime import check

X = normal(7, 4)
HOLES = np.where(X > 1, np.float32("nan"), X)
COUNTS = np.int64([[3, 1, 0, 9], [0, 0, 0, 0], [2, 3, 3, -1]])
SHARES = np.float32([[0], [0.001], [0.2], [0.5], [0.75], [0.99], [1], [1.5], [-1]])
LINEAR = {"coefficients": normal(12).tolist(), "intercepts": [0.5, -1.0, 2.0]}
TESTS = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"]
# Features and thresholds are drawn from these, so that they are often equal.
NUMBERS = np.float32([-np.inf, -1, -1e-45, -0.0, 0, 1e-45, 0.1, 1, 2, np.inf, np.nan])


def classical(op, inputs, outputs=1, version=3, constants=(), **attributes):
    model, feed = one_node(f"ai.onnx.ml.{op}", inputs, outputs, constants=constants, **attributes)
    model.opset_import.add(domain="ai.onnx.ml", version=version)
    return model, [feed]


def machine(kernel, rows):
    """Six support vectors, with `rows` coefficients each."""
    return {
        "kernel_type": kernel,
        "kernel_params": [0.2, 0.5, 3.0],
        "support_vectors": normal(24),
        "coefficients": normal(6 * rows),
    }


def contests(counts, has_probabilities):
    pairs = len(counts) * (len(counts) - 1) // 2
    attributes = {"classlabels_ints": [5, 2, 9, 1, 7][: len(counts)], "rho": normal(pairs) / 9}
    if has_probabilities:
        attributes |= {"prob_a": normal(pairs) - 4, "prob_b": normal(pairs, 1)[:, 0] / 2}
    return attributes | machine("RBF", len(counts) - 1) | {"vectors_per_class": counts}


CASES = [
    classical("ArrayFeatureExtractor", [X, np.int64([3, 0, 3])]),
    classical("ArrayFeatureExtractor", [COUNTS[0], np.int64([[3], [0]])]),
    classical("Binarizer", [X], threshold=float(X[0, 0])),
    classical("FeatureVectorizer", [X, X, X], inputdimensions=[4, 2, 6]),
    classical("Imputer", [HOLES], imputed_value_floats=[1.0, 2, 3, 4], replaced_value_float=np.nan),
    classical("Imputer", [COUNTS], imputed_value_int64s=[7], replaced_value_int64=3),
    classical("LinearRegressor", [X], targets=3, **LINEAR),
    classical("LinearRegressor", [X], coefficients=[1.0, 2, 3, 4], post_transform="LOGISTIC"),
    *(
        classical(
            "LinearClassifier", [x], 2, classlabels_ints=[5, 2, 9], post_transform=way, **LINEAR
        )
        for x in (X, COUNTS)
        for way in ("NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO")
    ),
    *(
        classical(
            "LinearClassifier",
            [X],
            2,
            classlabels_ints=[5, 2],
            post_transform=way,
            coefficients=[1.0, 2, -3, 4],
            intercepts=[0.5],
        )
        for way in ("NONE", "LOGISTIC")
    ),
    classical("LinearRegressor", [SHARES], coefficients=[1.0], post_transform="PROBIT"),
    classical(
        "LinearRegressor", [SHARES], targets=2, coefficients=[1.0, 0.3], post_transform="PROBIT"
    ),
    *(classical("Normalizer", [x], norm=norm) for x in (X, COUNTS) for norm in ("MAX", "L1", "L2")),
    classical("OneHotEncoder", [COUNTS], cats_int64s=[3, -1, 0]),
    classical("OneHotEncoder", [HOLES * 2], cats_int64s=[1, -1, 0]),
    *(
        classical(
            "SVMRegressor", [X], n_supports=6, rho=[0.5], one_class=one_class, **machine(way, 1)
        )
        for way in ("LINEAR", "POLY", "RBF", "SIGMOID")
        for one_class in (0, 1)
    ),
    *(
        classical("SVMClassifier", [normal(99, 4)], 2, **contests(counts, has_probabilities))
        for counts in ([2, 4], [1, 2, 1, 2], [1, 1, 2, 1, 1])
        for has_probabilities in (False, True)
    ),
    classical("SVMClassifier", [HOLES], 2, **contests([2, 2, 2], True)),
    classical("Scaler", [X], offset=[1.0, 2, 3, 4], scale=[0.5, 1, 2, -1]),
    classical("Scaler", [COUNTS], offset=[1.0], scale=[0.5]),
]


@MODES
@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0].graph.node[0].op_type)
def test_an_op_agrees(case, flags):
    expect_like_onnxruntime(*case, flags)


@MODES
def test_nan_is_no_category_after_a_cast_either(flags):
    model = parse(
        """(float[n] x) => (float[n,2] hot, int64[n] number) {
            whole = Cast<to=7>(x)
            hot = ai.onnx.ml.OneHotEncoder<cats_int64s=[0, 1]>(whole)
            number = ai.onnx.ml.LabelEncoder<keys_int64s=[0, 1], values_int64s=[5, 6]>(whole)
        }"""
    )
    model.opset_import.add(domain="ai.onnx.ml", version=3)
    expect_like_onnxruntime(model, [{"x": np.float32([0, np.nan, 1, 2, 0.5])}], flags)


def tensor(array):
    return onnx.numpy_helper.from_array(np.asarray(array))


@pytest.mark.parametrize(
    ("op", "attributes", "cause"),
    [
        ("Imputer", {"imputed_value_floats": [1.0, 2]}, "listed numbers and of features"),
        ("Scaler", {"offset": [1.0, 2], "scale": [1.0]}, "listed numbers and of features"),
        ("Scaler", {"offset": [1.0], "scale": [1.0, 2]}, "listed numbers and of features"),
        (
            "LinearRegressor",
            {"coefficients": [1.0, 2], "intercepts": [1.0], "targets": 2},
            "intercepts and of targets",
        ),
        (
            "LinearClassifier",
            {"coefficients": [1.0, 2], "intercepts": tensor(1.0), "classlabels_ints": [0, 1]},
            "intercepts must have rank 1",
        ),
        (
            "LinearClassifier",
            {"coefficients": [1.0], "intercepts": [1.0], "classlabels_ints": [0]},
            "count of labels",
        ),
    ],
)
def test_a_list_that_does_not_fit_is_refused(op, attributes, cause):
    with pytest.raises(kiln.Error, match=cause):
        kiln.Session(classical(op, [SHARES], **attributes)[0])


def random_trees(seed, prefix, targets, is_positive=False):
    """The attributes of an older ensemble. Each leaf votes for some of `targets`."""
    draw, nodes, votes = np.random.default_rng(seed), [], []

    def grow(tree, depth):
        number, is_leaf = len(nodes), depth == 0 or draw.random() < 0.15
        test = "LEAF" if is_leaf else TESTS[draw.integers(6)]
        nodes.append([tree, number, test, draw.integers(4), draw.choice(NUMBERS), draw.integers(2)])
        branches = [0, 0] if is_leaf else [grow(tree, depth - 1), grow(tree, depth - 1)]
        nodes[number] += branches
        for target in draw.permutation(targets)[: draw.integers(1, 3)] if is_leaf else []:
            votes.append(
                [tree, number, target, draw.random() / 9 if is_positive else draw.normal()]
            )
        return number

    for tree in range(draw.integers(7, 20)):
        grow(tree, 5)
    names = "treeids nodeids modes featureids values missing_value_tracks_true truenodeids"
    names += " falsenodeids"
    return {
        **{f"nodes_{name}": list(column) for name, column in zip(names.split(), zip(*nodes))},
        **{
            f"{prefix}_{name}": list(column)
            for name, column in zip(["treeids", "nodeids", "ids", "weights"], zip(*votes))
        },
    }


def random_rows(count, dtype=np.float32):
    return np.random.default_rng(count).choice(NUMBERS, (count, 4)).astype(dtype)


@MODES
@pytest.mark.parametrize("aggregate", ["SUM", "AVERAGE", "MIN", "MAX"])
@pytest.mark.parametrize(("seed", "count"), [(0, 1), (1, 1), (2, 3), (3, 30)])
def test_a_regressor_agrees(seed, count, aggregate, flags):
    model, _ = classical(
        "TreeEnsembleRegressor",
        [X.astype("f8" if seed % 2 else "f4")],
        n_targets=count,
        aggregate_function=aggregate,
        # ONNX Runtime gives no base value to a target without a vote, which many targets have.
        base_values=normal(count).tolist() if count <= 3 else None,
        **random_trees(seed, "target", range(count)),
    )
    feeds = [{"x0": random_rows(rows, "f8" if seed % 2 else "f4")} for rows in (1, 700)]
    expect_like_onnxruntime(model, feeds, flags)


@MODES
@pytest.mark.parametrize(
    ("labels", "voted", "transform", "is_positive"),
    [
        ([4, 7], [0], "NONE", True),
        ([4, 7], [0], "NONE", False),
        ([4, 7], [0], "LOGISTIC", False),
        ([4, 7, 2], [0, 1, 2], "NONE", True),
        ([4, 7, 2], [0, 1, 2], "SOFTMAX", False),
        ([4, 7, 2], [0, 1, 2], "LOGISTIC", False),
    ],
)
def test_a_classifier_agrees(labels, voted, transform, is_positive, flags):
    attributes = random_trees(5, "class", voted, is_positive)
    attributes |= {"classlabels_int64s": labels, "base_values": [0.01] * len(voted)}
    rows = random_rows(300)
    case = classical("TreeEnsembleClassifier", [rows], 2, post_transform=transform, **attributes)
    expect_like_onnxruntime(*case, flags)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_threshold_keeps_all_its_digits(dtype):
    """Features lie on both sides of thresholds that no f32 holds."""
    thresholds = np.array([0.1, -0.1, 0.7, -0.7, 1e-60, -1e-60, 1e60, -1e60, 0])
    near = np.float32([0.1, 0.7, 0, np.finfo("f4").max, np.inf]).astype(dtype)
    near = np.concatenate([near, np.nextafter(near, 0), np.nextafter(near, 1)])
    rows = np.concatenate([near, -near])[:, None].repeat(2, 1)
    for test, compare in zip(
        TESTS, [np.less_equal, np.less, np.greater_equal, np.greater, np.equal]
    ):
        for threshold in thresholds:
            stump = STUMP | {"nodes_modes": [test, "LEAF", "LEAF"], "nodes_values": None}
            stump["nodes_values_as_tensor"] = tensor([threshold, 0, 0])
            model, [feed] = classical("TreeEnsembleRegressor", [rows], **stump)
            (result,) = kiln.Session(model, flags="--auto_jit=-1").run(None, feed)
            expected = np.where(compare(np.float64(rows[:, :1]), threshold), 10, 20)
            np.testing.assert_array_equal(result, expected, f"{test} {threshold}")


def test_zero_is_not_below_zero_when_denormals_are_flushed():
    stump = STUMP | {"nodes_modes": ["BRANCH_LT", "LEAF", "LEAF"]}
    expect_like_onnxruntime(
        *classical("TreeEnsembleRegressor", [np.zeros((1, 2), "f4")], **stump), "--flush_denormals"
    )


STUMP = {
    "n_targets": 1,
    "nodes_treeids": [0, 0, 0],
    "nodes_nodeids": [0, 1, 2],
    "nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"],
    "nodes_featureids": [1, 0, 0],
    "nodes_values": [0.0, 0, 0],
    "nodes_truenodeids": [1, 0, 0],
    "nodes_falsenodeids": [2, 0, 0],
    "target_treeids": [0, 0],
    "target_nodeids": [1, 2],
    "target_ids": [0, 0],
    "target_weights": [10.0, 20],
}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"nodes_truenodeids": [0, 0, 0]}, "no cycle"),
        ({"nodes_truenodeids": [5, 0, 0]}, "tree 0 has no node 5"),
        ({"nodes_nodeids": [0, 1, 1]}, "one number"),
        ({"nodes_values": [0.0]}, '"nodes_values" must be 3 numbers'),
        ({"nodes_featureids": [4, 0, 0]}, "index 4"),
        ({"target_ids": [0, 1]}, "targets that exist"),
        ({"post_transform": "COSINE"}, "COSINE"),
        ({"nodes_values_as_tensor": tensor(np.array(["a", "b", "c"], object))}, "3 numbers"),
    ],
)
def test_a_bad_tree_names_its_fault(change, cause):
    model, [feed] = classical("TreeEnsembleRegressor", [X], **(STUMP | change))
    with pytest.raises(kiln.Error, match=cause):
        kiln.Session(model.SerializeToString()).run(None, feed)


def stump_classifier(leaves, classes, weights, labels=(3, 7), **attributes):
    attributes |= {name: column for name, column in STUMP.items() if name.startswith("nodes")}
    attributes |= {"class_nodeids": leaves, "class_ids": classes, "class_weights": weights}
    attributes |= {"class_treeids": [0] * len(leaves), "classlabels_int64s": labels}
    return classical("TreeEnsembleClassifier", [BOTH_WAYS], 2, **attributes)


BOTH_WAYS = np.float32([[0, -1], [0, 1]])
TWO_VOTES = {"target_treeids": [0] * 3, "target_nodeids": [1, 1, 2], "target_ids": [0] * 3}
# ONNX Runtime's results here contradict ONNX, or themselves. Each has the right results.
CORNERS = {
    "second_class": (stump_classifier([1, 2], [1, 1], [-1.0, 2]), [[3, 7], [[1, -1], [-2, 2]]]),
    "both_classes": (
        stump_classifier([1, 1, 2, 2], [0, 1, 0, 1], [3.0, 1, 1, 2]),
        [[3, 7], [[3, 1], [1, 2]]],
    ),
    "two_bases": (
        stump_classifier([1, 2], [0, 0], [-2.0, 2], base_values=[1.0, 1]),
        [[3, 7], [[1, -1], [-3, 3]]],
    ),
    "one_class": (stump_classifier([1, 2], [0, 0], [1.0, 1], [5]), [[5, 5], [[1], [1]]]),
    "no_vote": (
        stump_classifier([1, 2], [0, 1], [-1.0, -1], [5, 6, 7]),
        [[6, 5], [[-1, 0, 0], [0, -1, 0]]],
    ),
    "two_votes": (
        classical(
            "TreeEnsembleRegressor",
            [BOTH_WAYS],
            **(STUMP | TWO_VOTES | {"target_weights": [1.0, 2, 4]}),
        ),
        [[[3], [4]]],
    ),
    "equal_keys": (
        classical("LabelEncoder", [np.int64([1, 2])], keys_int64s=[1, 1], values_int64s=[5, 6]),
        [[6, -1]],
    ),
    "nan_key": (
        classical("LabelEncoder", [np.float32([np.nan])], keys_floats=[np.nan], values_int64s=[5]),
        [[5]],
    ),
}


@pytest.mark.parametrize("name", CORNERS)
def test_a_corner_follows_onnx_and_the_provider_leaves_it(name):
    (model, feeds), expected = CORNERS[name]
    assert [each.tolist() for each in kiln.Session(model).run(None, feeds[0])] == expected
    check(model, feeds, [], min_group_size=0)


def test_a_label_follows_its_logistic_though_no_weight_is_negative():
    model, feeds = stump_classifier([1, 2], [0, 0], [0.0, 0.25], post_transform="LOGISTIC")
    labels, scores = kiln.Session(model).run(None, feeds[0])
    assert labels.tolist() == [3, 7]
    np.testing.assert_allclose(scores[:, 1], 1 / (1 + np.exp([0, -0.25])), rtol=1e-6)
    check(model, feeds, [], min_group_size=0)


def test_the_provider_takes_what_converters_write():
    for case in [
        stump_classifier([1, 2], [0, 0], [-0.3, 0.8], post_transform="LOGISTIC"),
        stump_classifier([1, 1, 1, 2, 2, 2], [0, 1, 2] * 2, [1.0, 0, 0, 0, 0, 1], [5, 6, 7]),
        stump_classifier(
            [1, 1, 1, 2, 2, 2],
            [0, 1, 2] * 2,
            [0.7, 0.2, 0.1, 0, 0.4, 0.6],
            [5, 6, 7],
            post_transform="PROBIT",
        ),
        classical("TreeEnsembleRegressor", [X], **STUMP),
        classical("LabelEncoder", [X], keys_floats=[1.0, 2], values_int64s=[5, 6]),
    ]:
        check(*case, [case[0].graph.node[0].op_type], min_group_size=0)


def test_a_long_chain_of_shared_branches_stays_small():
    """Both ways of each node lead to the next, so as a tree it would have 2 ** 50,000 leaves."""
    count = 50_000
    chain = {
        "nodes_treeids": [0] * count,
        "nodes_nodeids": range(count),
        "nodes_modes": ["BRANCH_EQ"] * (count - 1) + ["LEAF"],
        "nodes_featureids": [0] * count,
        "nodes_values": [0.0] * count,
        "nodes_truenodeids": range(1, count + 1),
        "nodes_falsenodeids": range(1, count + 1),
        "target_nodeids": [count - 1] * 2,
    }
    model, [feed] = classical("TreeEnsembleRegressor", [X], **(STUMP | chain))
    assert kiln.Session(model.SerializeToString()).run(None, feed)[0].tolist() == [[30]] * len(X)


def test_a_forest_goes_through_a_compiled_file(in_empty_folder):
    model, [feed] = classical("TreeEnsembleRegressor", [X], **STUMP)
    command("compile", "-o", "m.kc", model=model.SerializeToString())
    expected = plain_onnxruntime(model).run(None, feed)
    np.testing.assert_array_equal(kiln.load_compiled("m.kc").run(None, feed), expected)


@pytest.mark.parametrize("nodes", ["0,0,0,0, 0,1,0,0", "0,0,0,0, 4,0,0,0", "0,0,0,1, 0,0,0,0"])
def test_text_cannot_give_a_forest_a_loop_or_a_stray_index(nodes):
    text = """%x = input i32[n,4]; %t = constant i32[2]{0}; %v = constant f64[1,1]{5}
        %y = decision_forest %x, %t, %v combiner=add groups=1 shape=[1] nodes=i32[2,4]{NODES}
        return %y"""
    session = kiln.Session(text.replace("NODES", "0,0,0,0, 3,0,0,0").encode())
    assert session.run(None, {"x": np.zeros((2, 4), "i4")})[0].tolist() == [[5], [5]]
    with pytest.raises(kiln.Error, match="decision_forest needs"):
        kiln.Session(text.replace("NODES", nodes).encode())
