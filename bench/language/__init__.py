"""Times a language model's prompts and decoding against onnxruntime-genai and llama.cpp."""
