"""Download SmolLM2 and write it as GGUF: `convert.py REPOSITORY FOLDER OUT`. llama.cpp's own converter needs torch."""

import json
import sys
from pathlib import Path

import gguf
import numpy as np
from huggingface_hub import hf_hub_download
from safetensors import deserialize


def describe(writer, config):
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])


def add_tokenizer(writer, tokenizer, chat_template):
    ids, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
    special = {token["content"] for token in tokenizer["added_tokens"]}
    tokens = sorted(ids, key=ids.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens])
    writer.add_token_merges([merge if isinstance(merge, str) else " ".join(merge) for merge in merges])
    writer.add_add_bos_token(False)
    writer.add_chat_template(chat_template)


def add_weights(writer, weights, config):
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    head_size = config["hidden_size"] // config["num_attention_heads"]
    for name, tensor in deserialize(weights):
        assert tensor["dtype"] == "BF16"  # the upper half of a float32; NumPy has no such type
        values = (np.frombuffer(tensor["data"], np.uint16).astype(np.uint32) << 16).view(np.float32)
        if "q_proj" in name or "k_proj" in name:  # llama.cpp rotates neighbours, and Transformers a head's two halves
            values = values.reshape(-1, 2, head_size // 2, config["hidden_size"]).swapaxes(1, 2)
        values = values.reshape(tensor["shape"])
        stored = values if values.ndim == 1 else values.astype(np.float16)
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), stored)


def main(repository, folder, out):
    def fetch(name):
        return Path(hf_hub_download(repository, name, local_dir=folder)).read_bytes()

    unfinished = Path(f"{out}.part")
    writer = gguf.GGUFWriter(unfinished, "llama")
    config = json.loads(fetch("config.json"))
    describe(writer, config)
    chat_template = json.loads(fetch("tokenizer_config.json"))["chat_template"]
    add_tokenizer(writer, json.loads(fetch("tokenizer.json")), chat_template)
    add_weights(writer, fetch("model.safetensors"), config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    unfinished.rename(out)


if __name__ == "__main__":
    main(*sys.argv[1:])
