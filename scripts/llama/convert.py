"""Converts the two small models that hutch is tried with to GGUF: convert.py FOLDER OUTPUT

llama.cpp's own converter takes any model, but needs PyTorch.
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeAlias

import gguf
import numpy as np
import safetensors
from numpy.typing import NDArray

Weights: TypeAlias = NDArray[np.float32]


def read_weights(folder: Path) -> Iterator[tuple[str, Weights]]:
    for name, tensor in sorted(safetensors.deserialize((folder / "model.safetensors").read_bytes())):
        if tensor["dtype"] == "BF16":
            widened = np.frombuffer(tensor["data"], np.uint16).astype(np.uint32) << 16
            yield name, widened.view(np.float32).reshape(tensor["shape"])
        elif tensor["dtype"] == "F32":
            yield name, np.frombuffer(tensor["data"], np.float32).reshape(tensor["shape"])


def read_tokens(folder: Path) -> tuple[list[str], set[str]]:
    """Returns the tokens by their ids, and those that are special."""
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    ids = tokenizer["model"]["vocab"]
    return sorted(ids, key=ids.get), {token["content"] for token in tokenizer["added_tokens"]}


def pair_for_rope(weights: Weights, heads: int) -> Weights:
    """Transformers rotates a head's two halves against each other, and llama.cpp its neighbouring rows."""
    return weights.reshape(heads, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)


def describe_llama(out: gguf.GGUFWriter, config: dict[str, Any], tokens: list[str]) -> None:
    out.add_head_count_kv(config["num_key_value_heads"])
    out.add_layer_norm_rms_eps(config["rms_norm_eps"])
    out.add_rope_freq_base(config["rope_theta"])
    out.add_tokenizer_model("gpt2")
    out.add_tokenizer_pre("smollm")
    out.add_token_list(tokens)
    out.add_sampling_temp(0)  # it is too small to stray from its best guess
    # SmolLM2's own template leaves tools out.
    out.add_chat_template(Path(__file__).with_name("chat.jinja").read_text())


def describe_bert(out: gguf.GGUFWriter, config: dict[str, Any], tokens: list[str], special: set[str]) -> None:
    out.add_layer_norm_eps(config["layer_norm_eps"])
    out.add_causal_attention(False)
    out.add_pooling_type(gguf.PoolingType.MEAN)
    out.add_token_type_count(config["type_vocab_size"])
    out.add_tokenizer_model("bert")
    # WordPiece marks the pieces that continue a word, and llama.cpp those that begin one.
    out.add_token_list([t if t in special else t[2:] if t.startswith("##") else "\u2581" + t for t in tokens])


def convert(folder: Path, output: Path) -> None:
    config = json.loads((folder / "config.json").read_text())
    is_llama = config["model_type"] == "llama"
    out = gguf.GGUFWriter(output, config["model_type"])
    out.add_context_length(config["max_position_embeddings"])
    out.add_embedding_length(config["hidden_size"])
    out.add_block_count(config["num_hidden_layers"])
    out.add_feed_forward_length(config["intermediate_size"])
    out.add_head_count(config["num_attention_heads"])

    tokens, special = read_tokens(folder)
    if is_llama:
        describe_llama(out, config, tokens)
    else:
        describe_bert(out, config, tokens, special)
    out.add_token_types([gguf.TokenType.CONTROL if t in special else gguf.TokenType.NORMAL for t in tokens])
    vocabulary = gguf.SpecialVocab(folder, load_merges=is_llama)
    vocabulary.chat_template = None
    vocabulary.special_token_ids.pop("cls", None)  # GGUF has it as the first token, bos
    vocabulary.add_to_gguf(out, quiet=True)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA if is_llama else gguf.MODEL_ARCH.BERT, config["num_hidden_layers"])
    rotated = {"q_proj": config["num_attention_heads"], "k_proj": config.get("num_key_value_heads")}
    for name, weights in read_weights(folder):
        if name.startswith("pooler."):  # a sentence's vector is the mean, which does not use it
            continue
        if heads := rotated.get(name.split(".")[-2]):
            weights = pair_for_rope(weights, heads)
        kind = gguf.GGMLQuantizationType.Q8_0 if is_llama and weights.ndim == 2 else gguf.GGMLQuantizationType.F32
        out.add_tensor(names.get_name(name, (".weight", ".bias")) or name, gguf.quantize(weights, kind), raw_dtype=kind)
    out.write_header_to_file()
    out.write_kv_data_to_file()
    out.write_tensors_to_file()
    out.close()


if __name__ == "__main__":
    convert(Path(sys.argv[1]), Path(sys.argv[2]))
