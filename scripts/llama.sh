#!/usr/bin/env bash
# Fetches into .cache/llama what language models are shown and tested with:
#   llama.sh server   llama.cpp, from conda-forge (MIT)
#   llama.sh models   SmolLM2-135M-Instruct and all-MiniLM-L6-v2, from Hugging Face (Apache-2.0), converted to GGUF
set -euo pipefail
# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/lib.sh"

server=llama.cpp=9222
converter=(gguf==0.19.0 safetensors==0.8.0)
llama=$cache/llama

install_server() {
	command -v micromamba >/dev/null ||
		die "micromamba is missing, and llama.cpp comes from conda-forge (install micromamba, put it on PATH and run this again)"
	say "Installing $server from conda-forge in $llama/server"
	rm -rf "$llama/server"
	micromamba create --yes --quiet --root-prefix "$cache/mamba" --prefix "$llama/server" --override-channels -c conda-forge "$server"
	touch "$llama/server/bin/llama-server" # for make
}

# convert NAME REPOSITORY SHA256, where the digest is that of the weights.
convert() {
	local source=$llama/$1.source file
	say "Fetching $2 from Hugging Face"
	mkdir -p "$source"
	for file in config.json tokenizer.json tokenizer_config.json model.safetensors; do
		curl -fsSL --retry 3 -o "$source/$file" "${HF_ENDPOINT:-https://huggingface.co}/$2/resolve/main/$file"
	done
	sha256sum --status -c <<<"$3  $source/model.safetensors" || die "$2 no longer has the weights that hutch was tested with"
	"$llama/python/bin/python" "$top/scripts/llama/convert.py" "$source" "$source/model.gguf"
	mv "$source/model.gguf" "$llama/$1.gguf"
	rm -r "$source"
}

mkdir -p "$llama"
case "$*" in
server) install_server ;;
models)
	"$top/scripts/packages.sh" need curl:curl
	python_env "$llama/python" "${converter[@]}"
	convert embed sentence-transformers/all-MiniLM-L6-v2 53aa51172d142c89d9012cce15ae4d6cc0ca6895895114379cacb4fab128d9db
	convert chat HuggingFaceTB/SmolLM2-135M-Instruct 5af571cbf074e6d21a03528d2330792e532ca608f24ac70a143f6b369968ab8c
	;;
*) die "usage: llama.sh server|models" ;;
esac
