LLAMA := .cache/llama

.PHONY: llama demo-agent

# llama.cpp, and two small models for it.
llama: $(LLAMA)/server/bin/llama-server $(LLAMA)/chat.gguf

test-peers bench: llama

demo-agent: all llama
	@$(GO) run ./scripts/demo-agent bin/hutch

$(LLAMA)/server/bin/llama-server: scripts/llama.sh
	@scripts/llama.sh server

$(LLAMA)/chat.gguf: scripts/llama.sh $(wildcard scripts/llama/*)
	@scripts/llama.sh models
