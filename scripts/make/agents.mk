build: mcp-$(ARCH)

mcp-%:
	@echo "==> Building hutch-mcp for $*"
	@GOARCH=$* $(BUILD) -o lib/hutch/$*/hutch-mcp ./cmd/hutch-mcp

test-peers: npm-mcp

# Not among the peers, for the size of its download and of its image.
.PHONY: test-codex
test-codex: all npm-codex
	$(GO) test -tags peers -count=1 -timeout 30m -run Codex ./e2e

npm-%:
	@scripts/npm.sh $*
