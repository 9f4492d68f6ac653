"""Chats with SmolLM2, rewinds a turn, and serves two streams from one prefix.

Usage: python chat.py FOLDER
It needs `pip install huggingface_hub 'tokenizers>=1'`, and the folder that this writes:

    python -m onnxruntime_genai.models.builder -m HuggingFaceTB/SmolLM2-135M-Instruct \\
        -p int4 -e cpu -o FOLDER --extra_options hf_token=false prune_lm_head=true
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from tokenizers import CompiledTokenizer, Tokenizer

import kiln

LAYERS = 30
MOST_NEW_TOKENS = 40
END_OF_TURN = 2  # The token <|im_end|>.


@dataclass
class Chat:
    """The session holds the KV cache, of `length` tokens."""

    session: kiln.Session
    tokenizer: CompiledTokenizer
    length: int = 0

    def feed(self, tokens: list[int]) -> int:
        """Adds tokens to the cache, and gives the likeliest one after them."""
        mask = np.ones((1, self.length + len(tokens)), np.int64)
        (logits,) = self.session.run(["logits"], {"input_ids": [tokens], "attention_mask": mask})
        self.length += len(tokens)
        return int(logits[0, -1].argmax())

    def tell(self, text: str) -> int:
        return self.feed(self.tokenizer.encode(text).ids)

    def ask(self, question: str) -> str:
        token = self.tell(f"<|im_start|>user\n{question}<|im_end|>\n<|im_start|>assistant\n")
        answer: list[int] = []
        while token != END_OF_TURN and len(answer) < MOST_NEW_TOKENS:
            answer.append(token)
            token = self.feed([token])
        self.tell("<|im_end|>\n")
        return str(self.tokenizer.decode(answer))

    def rewind(self, length: int) -> None:
        self.session.truncate(length)
        self.length = length

    def fork(self) -> "Chat":
        return Chat(self.session.clone(), self.tokenizer, self.length)


def start_chat(folder: Path) -> Chat:
    parts = [f"{layer}.{part}" for layer in range(LAYERS) for part in ("key", "value")]
    state = {f"past_key_values.{part}": f"present.{part}" for part in parts}
    tokenizer = Tokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct").compile()
    chat = Chat(kiln.Session(folder / "model.onnx", state=state), tokenizer)
    chat.tell("<|im_start|>system\nYou answer in one short sentence.<|im_end|>\n")
    return chat


def main(folder: str) -> None:
    chat = start_chat(Path(folder))
    prefix = chat.length
    print(chat.ask("What is the capital of France?"))

    chat.rewind(prefix)
    print(chat.ask("What is the capital of Italy?"))

    questions = ["Which river flows through it?", "Which language is spoken there?"]
    with ThreadPoolExecutor() as pool:
        for answer in pool.map(Chat.ask, [chat.fork(), chat.fork()], questions):
            print(answer)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(sys.argv[1])
