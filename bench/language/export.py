"""Writes SmolLM2 with 4-bit weights, as FOLDER/model.onnx and FOLDER/model.gguf."""

import subprocess
import sys
import tempfile
from pathlib import Path

import gguf
import transformers

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def export_onnx(folder: Path) -> None:
    builder = [sys.executable, "-m", "onnxruntime_genai.models.builder", "--model_name", MODEL]
    options = ["-p", "int4", "-e", "cpu", "--extra_options", "hf_token=false", "prune_lm_head=true"]
    with tempfile.TemporaryDirectory() as downloads:
        subprocess.run([*builder, "-o", str(folder), "-c", downloads, *options], check=True)


def export_gguf(path: Path) -> None:
    """The file has no vocabulary, so it serves only for timing."""
    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL)
    sizes = model.config
    file = gguf.GGUFWriter(path, "llama")
    file.add_tokenizer_model("none")
    file.add_vocab_size(sizes.vocab_size)
    file.add_context_length(sizes.max_position_embeddings)
    file.add_block_count(sizes.num_hidden_layers)
    file.add_embedding_length(sizes.hidden_size)
    file.add_feed_forward_length(sizes.intermediate_size)
    file.add_head_count(sizes.num_attention_heads)
    file.add_head_count_kv(sizes.num_key_value_heads)
    file.add_layer_norm_rms_eps(sizes.rms_norm_eps)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, sizes.num_hidden_layers)
    types = gguf.GGMLQuantizationType
    for name, parameter in model.named_parameters():
        stored_as = types.Q4_0 if parameter.dim() == 2 else types.F32
        content = gguf.quantize(parameter.detach().float().numpy(), stored_as)
        file.add_tensor(names.get_name(name, (".weight",)), content, raw_dtype=stored_as)
    file.write_header_to_file()
    file.write_kv_data_to_file()
    file.write_tensors_to_file()
    file.close()


if __name__ == "__main__":
    export_onnx(Path(sys.argv[1]))
    export_gguf(Path(sys.argv[1]) / "model.gguf")
