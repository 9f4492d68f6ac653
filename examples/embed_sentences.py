"""Ranks sentences by their likeness to the first, with the published all-MiniLM-L6-v2.

Usage: python embed_sentences.py [SENTENCE...]
It needs `pip install huggingface_hub 'tokenizers>=1'`, and downloads 90 MB once.
"""

import sys

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Padding, Tokenizer

import kiln

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
SENTENCES = [
    "How hot must a kiln be for porcelain?",
    "The train to the coast leaves at noon.",
    "Fine white clay is fired at about 1,300 degrees.",
    "Bake the loaf for forty minutes.",
]


def download_model() -> str:
    return hf_hub_download(REPOSITORY, "onnx/model.onnx")


def tokenize(sentences: list[str]) -> dict[str, NDArray[np.int64]]:
    tokenizer = Tokenizer.from_pretrained(REPOSITORY).compile()
    encodings = tokenizer.encode_batch(sentences, padding=Padding())
    return {
        "input_ids": np.array([encoding.ids for encoding in encodings], np.int64),
        "attention_mask": np.array([encoding.attention_mask for encoding in encodings], np.int64),
        "token_type_ids": np.array([encoding.type_ids for encoding in encodings], np.int64),
    }


def embed(session: kiln.Session, sentences: list[str]) -> NDArray[np.float64]:
    """A unit vector for each sentence: the direction of its tokens' mean."""
    feed = tokenize(sentences)
    (tokens,) = session.run(["last_hidden_state"], feed)
    sums = (tokens * feed["attention_mask"][:, :, None]).sum(axis=1)
    return np.asarray(sums / np.linalg.norm(sums, axis=1, keepdims=True))


def main() -> None:
    sentences = sys.argv[1:] or SENTENCES
    vectors = embed(kiln.Session(download_model()), sentences)
    for likeness, sentence in sorted(zip(vectors @ vectors[0], sentences, strict=True))[::-1]:
        print(f"{likeness:6.3f}  {sentence}")


if __name__ == "__main__":
    main()
