"""Continues a text with GPT-2. The session holds the KV cache, so each step feeds one token.

Usage: python generate_text.py gpt2.onnx [PROMPT]
It needs `pip install huggingface_hub 'tokenizers>=1'`, and the model from export_gpt2.py.
"""

import itertools
import sys
from collections.abc import Iterator

from tokenizers import CompiledTokenizer, Tokenizer

import kiln

CACHE_TENSORS = 24  # Keys and values for each of 12 layers.
NEW_TOKENS = 40
PROMPT = "The oldest kilns that we know of were"


def load_tokenizer() -> CompiledTokenizer:
    return Tokenizer.from_pretrained("openai-community/gpt2").compile()


def load_model(path: str) -> kiln.Session:
    return kiln.Session(path, state={f"past_{i}": f"present_{i}" for i in range(CACHE_TENSORS)})


def generate(session: kiln.Session, tokens: list[int]) -> Iterator[int]:
    """The likeliest token after these, then the likeliest after that, and so on."""
    session.reset()
    while True:
        (logits,) = session.run(["logits"], {"tokens": [tokens]})
        tokens = [int(logits.argmax())]
        yield tokens[0]


def main(path: str, prompt: str = PROMPT) -> None:
    tokenizer = load_tokenizer()
    tokens = generate(load_model(path), tokenizer.encode(prompt).ids)
    print(prompt + tokenizer.decode(list(itertools.islice(tokens, NEW_TOKENS))))


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    main(*sys.argv[1:])
