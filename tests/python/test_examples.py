"""The programs in examples/, against ONNX Runtime."""

import itertools
import subprocess
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_allclose

import chat
import demo
import embed_sentences
import generate_text
import kiln
import transformer_block
from tools.bench import export_python, language_model
from tools.environment import install_once

EXPORTER = Path(generate_text.__file__).with_name("export_gpt2.py")


def test_the_transformer_block_agrees_at_any_size():
    model = transformer_block.make_model().SerializeToString()
    session, reference = kiln.Session(model), onnxruntime.InferenceSession(model)
    generator = np.random.default_rng(0)
    for sizes in [(1, 1), (3, 17), (1, 128)]:
        feed = {"x": generator.standard_normal((*sizes, transformer_block.WIDTH), np.float32)}
        assert_allclose(session.run(None, feed), reference.run(None, feed), atol=1e-4)


def test_the_demo_shows_clusters_times_and_agreement(capfd):
    demo.main()
    shown = capfd.readouterr().out
    for part in ["cluster_0", "compiled", "op by op", "The results agree"]:
        assert part in shown


@pytest.mark.large
def test_minilm_agrees_at_any_size_without_compiling_again():
    path = embed_sentences.download_model()
    session, reference = kiln.Session(path), onnxruntime.InferenceSession(path)
    sentences = embed_sentences.SENTENCES
    vectors = embed_sentences.embed(session, sentences)
    assert np.argmax(vectors[1:] @ vectors[0]) == 1
    compilations = session.stats()["compilations"]
    for batch in [["Hi"], sentences[:1], sentences * 5, [" ".join(sentences * 2), "Short."]]:
        feed = embed_sentences.tokenize(batch)
        assert_allclose(session.run(None, feed), reference.run(None, feed), atol=1e-3)
    assert session.stats()["compilations"] == compilations


def generate_with_onnx_runtime(path, tokens):
    session = onnxruntime.InferenceSession(path)
    names = [port.name for port in session.get_inputs()]
    cache = [np.zeros((1, 12, 0, 64), np.float32)] * generate_text.CACHE_TENSORS
    while True:
        logits, *cache = session.run(None, dict(zip(names, [np.array([tokens]), *cache])))
        tokens = [int(logits.argmax())]
        yield tokens[0]


@pytest.mark.large
def test_gpt2_gives_onnx_runtimes_tokens():
    def export(folder):
        folder.mkdir()
        subprocess.run([export_python(), EXPORTER, folder / "gpt2.onnx"], check=True)

    path = install_once("gpt2", [EXPORTER.read_text()], export) / "gpt2.onnx"
    session = generate_text.load_model(path)
    for prompt in [generate_text.PROMPT, "Hello"]:
        tokens = generate_text.load_tokenizer().encode(prompt).ids
        found = itertools.islice(generate_text.generate(session, tokens), 40)
        assert list(found) == list(itertools.islice(generate_with_onnx_runtime(path, tokens), 40))


@pytest.mark.large
def test_a_chat_rewinds_and_forks(capfd):
    chat.main(str(language_model()))
    answers = capfd.readouterr().out.splitlines()[-4:]
    for word, answer in zip(["Paris", "Rome", "Tiber", "Italian"], answers, strict=True):
        assert word in answer
