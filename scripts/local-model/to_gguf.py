"""Downloads a SmolLM2 model and writes it as a Q8_0 GGUF, without PyTorch.

Usage: to_gguf.py HUGGING_FACE_NAME OUTPUT
"""

import json
import struct
import sys
from pathlib import Path

import gguf
import numpy as np
from huggingface_hub import hf_hub_download

repository, output = sys.argv[1:]


def load(name):
    return json.loads(Path(hf_hub_download(repository, name)).read_text(encoding="utf-8"))


config, tokenizer = load("config.json"), load("tokenizer.json")
heads, kv_heads = config["num_attention_heads"], config["num_key_value_heads"]

writer = gguf.GGUFWriter(output, "llama")
writer.add_block_count(config["num_hidden_layers"])
writer.add_context_length(config["max_position_embeddings"])
writer.add_embedding_length(config["hidden_size"])
writer.add_feed_forward_length(config["intermediate_size"])
writer.add_head_count(heads)
writer.add_head_count_kv(kv_heads)
writer.add_rope_freq_base(config["rope_theta"])
writer.add_rope_dimension_count(config["hidden_size"] // heads)
writer.add_layer_norm_rms_eps(config["rms_norm_eps"])

vocabulary = tokenizer["model"]["vocab"]
tokens = sorted(vocabulary, key=vocabulary.get)
special = {token["content"] for token in tokenizer["added_tokens"]}
writer.add_tokenizer_model("gpt2")
writer.add_tokenizer_pre("smollm")
writer.add_token_list(tokens)
writer.add_token_types([gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens])
writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in tokenizer["model"]["merges"]])
writer.add_bos_token_id(config["bos_token_id"])
writer.add_eos_token_id(config["eos_token_id"])
writer.add_add_bos_token(False)

raw = np.memmap(hf_hub_download(repository, "model.safetensors"), np.uint8, "r")
data = 8 + struct.unpack("<Q", raw[:8].tobytes())[0]
tensors = json.loads(raw[8:data].tobytes())
tensors.pop("__metadata__", None)
names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
for name, tensor in tensors.items():
    assert tensor["dtype"] == "BF16", f"{name} is not bfloat16"
    start, end = (data + offset for offset in tensor["data_offsets"])
    values = (raw[start:end].view(np.uint16).astype(np.uint32) << 16).view(np.float32).reshape(tensor["shape"])
    if "q_proj" in name or "k_proj" in name:
        # llama.cpp interleaves the two rotary halves of each head.
        count = heads if "q_proj" in name else kv_heads
        values = values.reshape(count, 2, -1, values.shape[1]).swapaxes(1, 2).reshape(values.shape)
    name = names.get_name(name, try_suffixes=(".weight",))
    if values.ndim == 1:
        writer.add_tensor(name, values)
    else:
        kind = gguf.GGMLQuantizationType.Q8_0
        writer.add_tensor(name, gguf.quants.quantize(values, kind), raw_dtype=kind)

writer.write_header_to_file()
writer.write_kv_data_to_file()
writer.write_tensors_to_file()
writer.close()
