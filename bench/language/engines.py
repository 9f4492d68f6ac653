"""Each engine, behind one interface. Only the one in use is imported, as its memory is measured."""

import json
import os
from pathlib import Path
from typing import Protocol

import numpy as np

LONGEST_CONTEXT = 2112


class Engine(Protocol):
    def forget(self) -> None: ...
    def feed(self, tokens: list[int]) -> None: ...


class Kiln:
    def __init__(self, folder: Path, threads: int) -> None:
        import kiln

        config = json.loads((folder / "genai_config.json").read_text())
        layers = range(config["model"]["decoder"]["num_hidden_layers"])
        parts = [f"{layer}.{part}" for layer in layers for part in ("key", "value")]
        state = {f"past_key_values.{part}": f"present.{part}" for part in parts}
        self.session = kiln.Session(folder / "model.onnx", threads=threads, state=state)
        self.length = 0

    def forget(self) -> None:
        self.session.truncate(0)
        self.length = 0

    def feed(self, tokens: list[int]) -> None:
        self.length += len(tokens)
        mask = np.ones((1, self.length), np.int64)
        self.session.run(["logits"], {"input_ids": [tokens], "attention_mask": mask})


class Genai:
    def __init__(self, folder: Path, threads: int) -> None:
        import onnxruntime_genai as genai

        config = genai.Config(str(folder))
        options = {"session_options": {"intra_op_num_threads": threads}}
        config.overlay(json.dumps({"model": {"decoder": options}}))
        self.model = genai.Model(config)
        search = genai.GeneratorParams(self.model)
        search.set_search_options(max_length=LONGEST_CONTEXT)
        self.generator = genai.Generator(self.model, search)

    def forget(self) -> None:
        self.generator.rewind_to(0)

    def feed(self, tokens: list[int]) -> None:
        self.generator.append_tokens(np.array(tokens, np.int32))


class LlamaCpp:
    def __init__(self, folder: Path, threads: int) -> None:
        import llama_cpp

        self.llama = llama_cpp
        llama_cpp.llama_backend_init()
        path = os.fsencode(folder / "model.gguf")
        model = llama_cpp.llama_model_load_from_file(path, llama_cpp.llama_model_default_params())
        options = llama_cpp.llama_context_default_params()
        options.n_threads = options.n_threads_batch = threads
        options.n_ctx = options.n_batch = LONGEST_CONTEXT
        self.context = llama_cpp.llama_init_from_model(model, options)

    def forget(self) -> None:
        self.llama.llama_memory_clear(self.llama.llama_get_memory(self.context), False)

    def feed(self, tokens: list[int]) -> None:
        array = (self.llama.llama_token * len(tokens))(*tokens)
        if self.llama.llama_decode(self.context, self.llama.llama_batch_get_one(array, len(array))):
            raise RuntimeError("llama_decode failed")


ENGINES: dict[str, type[Kiln | Genai | LlamaCpp]] = {
    "Kiln": Kiln,
    "onnxruntime-genai": Genai,
    "llama.cpp": LlamaCpp,
}
