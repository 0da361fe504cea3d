build: mcp-$(ARCH)

mcp-%:
	@echo "==> Building hutch-mcp for $*"
	@GOARCH=$* $(BUILD) -o lib/hutch/$*/hutch-mcp ./cmd/hutch-mcp

test-peers: npm-mcp

# Not among the peers, for the size of their downloads and of their images.
.PHONY: test-agents
test-agents: all
	@scripts/coding-agents.sh
	$(GO) test -tags peers -count=1 -timeout 90m -run CodingAgent ./e2e

npm-%:
	@scripts/npm.sh $*
