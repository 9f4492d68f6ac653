"""Uses a library as its users do, on ONNX Runtime or with the one line that switches to Kiln.

libraries.py SCENARIO ENGINE FOLDER writes FOLDER/ENGINE.pickle. Exports are kept in the folder.
"""

import pickle
import sys
from pathlib import Path

import numpy as np
import onnxruntime

import kiln

SCENARIO, ENGINE, FOLDER = sys.argv[1], sys.argv[2], Path(sys.argv[3])
SENTENCES = ["A kiln is an oven for clay.", "It is hot."]


def fastembed():
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    name = "Xenova/all-MiniLM-L6-v2"
    TextEmbedding.add_custom_model(name, PoolingType.MEAN, True, ModelSource(hf=name), dim=384)
    return list(TextEmbedding(name, cache_dir=str(FOLDER), threads=2).embed(SENTENCES))


def rapidocr():
    from PIL import Image, ImageDraw
    from rapidocr_onnxruntime import RapidOCR

    image = Image.new("RGB", (640, 200), "white")
    ImageDraw.Draw(image).text((20, 20), "\n".join(SENTENCES), "black", font_size=40)
    lines, _ = RapidOCR()(np.array(image))
    return [np.array(column) for column in zip(*lines)]


def load_with_optimum(kind, name, **options):
    import optimum.onnxruntime
    from transformers import AutoTokenizer

    model_class, exported = getattr(optimum.onnxruntime, kind), FOLDER / "exported"
    if not exported.exists():
        model_class.from_pretrained(name, export=True, **options).save_pretrained(exported)
    return model_class.from_pretrained(exported, **options), AutoTokenizer.from_pretrained(name)


def optimum_features():
    name = "sentence-transformers/all-MiniLM-L6-v2"
    model, tokenizer = load_with_optimum("ORTModelForFeatureExtraction", name)
    return [model(**tokenizer(SENTENCES, padding=True, return_tensors="pt"))[0].numpy()]


def generate(model, tokenizer, prompt):
    tokens = tokenizer([prompt, prompt], return_tensors="pt")
    return [model.generate(**tokens, max_new_tokens=12, do_sample=False).numpy()]


def optimum_causal():
    return generate(
        *load_with_optimum("ORTModelForCausalLM", "distilbert/distilgpt2"), SENTENCES[0]
    )


def optimum_merged_t5():
    loaded = load_with_optimum("ORTModelForSeq2SeqLM", "google-t5/t5-small", use_merged=True)
    return generate(*loaded, f"translate English to German: {SENTENCES[0]}")


def skl2onnx_pipeline():
    import pandas
    from skl2onnx import to_onnx
    from sklearn.compose import make_column_transformer
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    draw = np.random.default_rng(0)
    clays, heats = draw.choice(["red", "white", "grès"], 200), draw.random(200, "f4")
    table = pandas.DataFrame({"clay": pandas.Series(clays, dtype=object), "heat": heats})
    columns = make_column_transformer((OneHotEncoder(), ["clay"]), (StandardScaler(), ["heat"]))
    pipeline = make_pipeline(columns, RandomForestClassifier(9, random_state=0))
    pipeline.fit(table, np.where((clays == "red") ^ (heats > 0.5), "cracked", "whole"))
    session = onnxruntime.InferenceSession(to_onnx(pipeline, table[:1]).SerializeToString())
    labels, scores = session.run(None, {name: table[[name]].to_numpy() for name in table})
    return [labels, pandas.DataFrame(scores)[["cracked", "whole"]].to_numpy()]


if ENGINE == "kiln":
    onnxruntime.InferenceSession = kiln.InferenceSession
(FOLDER / f"{ENGINE}.pickle").write_bytes(pickle.dumps(globals()[SCENARIO]()))
