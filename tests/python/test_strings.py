"""Strings as inputs, categories and labels, and outputs that are lists of maps."""

import pickle

import numpy as np
import onnx
import pytest

import kiln
from command_line import command
from onnx_checks import MODES, normal, one_node, parse, plain_onnxruntime

WORDS = np.array([["red", "", "blå"], ["Red", "字", "red"]], object)


def with_classical(text, version=2, **weights):
    model = parse(text, **weights)
    model.opset_import.add(domain="ai.onnx.ml", version=version)
    return model


PIPELINE = with_classical(
    """(string[n,3] words, float[n,2] numbers)
        => (string[n] label, seq(map(string,float)) scores, string[n,1] word) {
        first = ai.onnx.ml.ArrayFeatureExtractor(words, zero)
        hot = ai.onnx.ml.OneHotEncoder<cats_strings=["blå", "red"]>(first)
        flat = Flatten(hot)
        features = Concat<axis=1>(flat, numbers)
        best, p = ai.onnx.ml.LinearClassifier<classlabels_strings=["no", "sí"],
            coefficients=[1.0, -9.0, 2.0, 0.0, -1.0, 9.0, 0.0, 1.0], intercepts=[0.0, 0.1],
            post_transform="SOFTMAX">(features)
        label = Identity(best)
        scores = ai.onnx.ml.ZipMap<classlabels_strings=["no", "sí"]>(p)
        word = Gather<axis=1>(words, two)
    }""",
    zero=np.int64([0]),
    two=np.int64([2]),
)
FEED = {"words": WORDS, "numbers": np.float32([[1, 0], [3, 0]])}


def expect_pipeline(session, feed=FEED):
    label, scores, word = session.run(None, feed)
    expected = plain_onnxruntime(PIPELINE).run(None, FEED)
    np.testing.assert_array_equal(label, expected[0], strict=True)
    np.testing.assert_array_equal(word, expected[2], strict=True)
    assert scores == [pytest.approx(each, abs=1e-6) for each in expected[1]]
    assert label.tolist() == ["sí", "no"]


@MODES
def test_a_pipeline_agrees(flags):
    session = kiln.Session(PIPELINE, flags=flags)
    expect_pipeline(session)
    reference = plain_onnxruntime(PIPELINE)
    for ours, theirs in [
        *zip(session.get_inputs(), reference.get_inputs()),
        *zip(session.get_outputs(), reference.get_outputs()),
    ]:
        assert (ours.type, ours.shape) == (theirs.type, theirs.shape)
    assert list(session.run(["scores"], FEED)[0][0]) == ["no", "sí"]
    assert session.run(None, {name: value[:0] for name, value in FEED.items()})[1] == []


@pytest.mark.parametrize(
    "words",
    [
        WORDS.astype(str),
        np.char.encode(WORDS.astype(str)),
        np.char.encode(WORDS.astype(str)).astype(object),
        np.asfortranarray(WORDS),
        WORDS.tolist(),
    ],
)
def test_every_kind_of_array_works(words):
    expect_pipeline(kiln.Session(PIPELINE), {**FEED, "words": words})


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (np.full((2, 3), None), "expected a string"),
        (np.full((2, 3), "a\0b", object), "without NUL"),
        (np.full((2, 3), b"a\0b", object), "without NUL"),
        (np.zeros((2, 3)), "expected strings, got float64"),
    ],
)
def test_what_is_no_string_is_refused(words, cause):
    with pytest.raises(kiln.Error, match=cause):
        kiln.Session(PIPELINE).run(None, {**FEED, "words": words})


def test_padded_text_keeps_its_length_and_cannot_hide_nul():
    session = kiln.Session(parse("(string[n] x) => (string[n] y) { y = Identity(x) }"))
    for texts in (["", "a", "longest"], ["a", "\u0100", "\x80"], [""], []):
        assert session.run(None, {"x": np.array(texts, str)})[0].tolist() == texts
    with pytest.raises(kiln.Error, match="NUL"):
        session.run(None, {"x": np.array(["a\0b"])})


def test_texts_survive_every_way_to_load(in_empty_folder):
    command("compile", "-o", "m.kc", model=PIPELINE.SerializeToString())
    flags = "--verify_ir=false --persistent_cache_directory=cache"
    cached = [kiln.Session(PIPELINE, flags=flags) for _ in range(2)]
    for session in [*cached, kiln.load_compiled("m.kc"), pickle.loads(pickle.dumps(cached[0]))]:
        expect_pipeline(session)


@pytest.mark.parametrize(
    "words",
    [WORDS.astype(str), WORDS.astype(">U5"), np.asfortranarray(np.char.encode(WORDS.astype(str)))],
)
def test_the_command_reads_shows_and_saves_strings(in_empty_folder, words):
    np.savez("feed.npz", **{**FEED, "words": words})
    model = PIPELINE.SerializeToString()
    assert 'label: string[2] "sí" "no"' in command("run", "-i", "feed.npz", model=model)
    command("run", "-i", "feed.npz", "-o", "out", model=model)
    assert np.load("out/word.npy").tolist() == [["blå"], ["red"]]
    assert 'word: string[1,1] ""' in command("run", model=model)


def test_the_command_explains_an_array_of_objects(in_empty_folder):
    np.savez("feed.npz", **FEED)
    assert "astype(str)" in command(
        "run", "-i", "feed.npz", model=PIPELINE.SerializeToString(), status=1
    )


def expect_same(model, feed, flags):
    expected = plain_onnxruntime(model).run(None, feed)
    for pair in zip(kiln.Session(model, flags=flags).run(None, feed), expected, strict=True):
        np.testing.assert_array_equal(*pair, strict=True)


@MODES
def test_strings_move_and_compare(flags):
    model = parse(
        """(string[n,3] x) => (string[3,m] y, bool[n,3] same) {
            other = Constant<value_string="other">()
            same = Equal(x, row)
            chosen = Where(same, other, x)
            joined = Concat<axis=0>(chosen, row, x)
            y = Transpose(joined)
        }""",
        row=np.array([["red", "字", "x"]], object),
    )
    expect_same(model, {"x": WORDS}, flags)


@MODES
@pytest.mark.parametrize("count", [1, 2, 3, 8, 1000])
@pytest.mark.parametrize("keys", ["strings", "int64s", "floats"])
@pytest.mark.parametrize("values", ["strings", "int64s", "floats"])
def test_a_label_encoder_finds_every_key_and_nothing_else(keys, values, count, flags):
    numbers = np.random.default_rng(count).permutation(2 * count) - count
    kinds = {"strings": numbers.astype(str).astype(object), "int64s": numbers << 40}
    kinds["floats"] = np.where(numbers == -1, np.nan, numbers / 4).astype("f4")
    types = {"strings": "string", "int64s": "int64", "floats": "float"}
    model = with_classical(f"({types[keys]}[n] x) => ({types[values]}[n] y) {{}}", version=4)
    attributes = {f"keys_{keys}": kinds[keys][:count], f"values_{values}": kinds[values][count:]}
    node = onnx.helper.make_node("LabelEncoder", "x", "y", domain="ai.onnx.ml", **attributes)
    model.graph.node.append(node)
    expect_same(model, {"x": kinds[keys]}, flags)


@MODES
def test_the_older_encoders_go_both_ways(flags):
    model = with_classical(
        """(string[n,3] x) => (int64[n,3] a, string[n,3] b, int64[n,3] c, string[n,3] d) {
            a = ai.onnx.ml.LabelEncoder<classes_strings=["字", "red"], default_int64=9>(x)
            b = ai.onnx.ml.LabelEncoder<classes_strings=["p", "q"], default_string="?">(a)
            c = ai.onnx.ml.CategoryMapper<cats_strings=["字", "red"], cats_int64s=[7, 5]>(x)
            d = ai.onnx.ml.CategoryMapper<cats_strings=["p", "q"], cats_int64s=[5, 7]>(c)
        }""",
        version=1,
    )
    expect_same(model, {"x": WORDS}, flags)


def test_maps_may_have_numbers_for_keys():
    text = """(float[n,2] x) => (seq(map(int64,float)) y) {
        y = ai.onnx.ml.ZipMap<classlabels_int64s=[7,3]>(x)
    }"""
    model, feed = with_classical(text), {"x": normal(3, 2)}
    assert kiln.InferenceSession(model).run(None, feed) == plain_onnxruntime(model).run(None, feed)


def vectorizer(keys="string", values="float", more="z = Identity(y)"):
    vocabulary = '["b", "é", "a", "b"]' if keys == "string" else "[7, -1, 3, 7]"
    return with_classical(
        f"""(map({keys},{values}) x) => ({values}[1,4] y, {values}[1,n] z) {{
            y = ai.onnx.ml.DictVectorizer<{keys}_vocabulary={vocabulary}>(x)
            {more}
        }}"""
    )


@pytest.mark.parametrize(
    ("keys", "values", "given", "row"),
    [
        ("string", "float", {"a": 1.5, "b": 2.0, "unknown": 3.0}, np.float32([2, 0, 1.5, 2])),
        ("string", "float", {}, np.float32([0, 0, 0, 0])),
        ("string", "double", {"é": 0.1}, np.float64([0, 0.1, 0, 0])),
        ("string", "int64", {"a": 1 << 60, "b": -2}, np.int64([-2, 0, 1 << 60, -2])),
        ("int64", "float", {3: 1.5, -1: np.nan, 8: 1.0}, np.float32([0, np.nan, 1.5, 0])),
        ("int64", "string", {-1: "字", 7: "p"}, np.array(["p", "字", "", "p"], object)),
    ],
)
def test_a_dict_becomes_a_row(keys, values, given, row, in_empty_folder):
    model = vectorizer(keys, values)
    reference = plain_onnxruntime(model)
    expected = np.array([[row]] * 2)
    if values == "float" and given:  # ONNX Runtime's Python package takes no other dict.
        np.testing.assert_array_equal(reference.run(None, {"x": given}), expected, strict=True)
    command("compile", "-o", "m.kc", model=model.SerializeToString())
    pickled = pickle.loads(pickle.dumps(kiln.Session(model)))
    for session in (kiln.InferenceSession(model), kiln.load_compiled("m.kc"), pickled):
        np.testing.assert_array_equal(session.run(None, {"x": given}), expected, strict=True)
        [ours], [theirs] = session.get_inputs(), reference.get_inputs()
        assert (ours.type, ours.shape) == (theirs.type, theirs.shape)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ([{"a": 1.0}], "expected a dict, got list"),
        ({1: 1.0}, "expected keys such as 'b', got 1"),
        ({"a": "text"}, "expected float32"),
    ],
)
def test_a_dict_of_the_wrong_kind_is_refused(given, cause):
    with pytest.raises(kiln.Error, match=cause):
        kiln.Session(vectorizer()).run(None, {"x": given})


def test_a_map_goes_only_to_vectorizers_of_one_vocabulary():
    second = 'z = ai.onnx.ml.DictVectorizer<string_vocabulary=["b", "é", "a", "b"]>(x)'
    results = kiln.Session(vectorizer(more=second)).run(None, {"x": {"b": 2}})
    assert [each.tolist() for each in results] == [[[2, 0, 0, 2]]] * 2
    with pytest.raises(kiln.Error, match="must have one vocabulary"):
        kiln.Session(vectorizer(more=second.replace("é", "e")))
    with pytest.raises(kiln.Error, match="only go straight"):
        kiln.Session(vectorizer(more="z = Relu(x)"))
    with pytest.raises(kiln.Error, match="a map that is an input"):
        kiln.Session(vectorizer(more="z = ai.onnx.ml.DictVectorizer<int64_vocabulary=[1]>(y)"))


def test_a_model_that_is_imported_for_each_signature_keeps_its_texts():
    model = parse(
        "(int64[k] shape) => (string[] y) {y = Reshape(words, shape)}", words=WORDS.reshape(-1)
    )
    session = kiln.Session(model)
    for shape in ([2, 3], [1, 6, 1]):
        assert session.run(None, {"shape": shape})[0].tolist() == WORDS.reshape(shape).tolist()


@pytest.mark.parametrize("node", ["Cast<to=7>(x)", "Less(x, x)", "Max(x, x)", "ArgMax(x)"])
def test_no_op_takes_a_string_for_a_number(node):
    with pytest.raises(kiln.Error, match="string"):
        kiln.Session(parse(f"(string[n] x) => (int64[n] y) {{y = {node}}}"))


@pytest.mark.parametrize(("given", "wanted"), [("string", 7), ("int64", 8)])
def test_no_bits_are_cast_to_or_from_a_string(given, wanted):
    model = parse(f"({given}[n] x) => (int64[n] y) {{y = BitCast<to={wanted}>(x)}}", opset=26)
    with pytest.raises(kiln.Error, match="a string has no bits"):
        kiln.Session(model)


def test_a_constant_of_one_string_is_a_scalar():
    expect_same(parse('() => (string y) {y = Constant<value_string="é">()}'), {}, "")


@pytest.mark.parametrize(
    "attribute",
    [
        {"value_string": "a\0b"},
        {"value_strings": ["a", "a\0"]},
        {"value": onnx.numpy_helper.from_array(np.array(["\0b"], object))},
    ],
)
def test_a_string_of_the_model_cannot_hold_nul(attribute):
    with pytest.raises(kiln.Error, match="cannot hold NUL"):
        kiln.Session(one_node("Constant", [], **attribute)[0])


def test_a_string_cannot_be_a_variable():
    model = parse("(string[2] x) => (string[4] y) {y = Concat<axis=0>(x, w)}", w=WORDS[0, :2])
    with pytest.raises(kiln.Error, match="cannot be a variable"):
        kiln.Session(model, mutable=["w"])
