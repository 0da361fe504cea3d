.PHONY: runtimes test-browsers

test-peers: runtimes

# Not among the peers, since each browser takes minutes to start in an emulated VM.
test-browsers: all runtimes
	$(GO) test -tags peers -count=1 -timeout 30m -run WholeBrowsers ./e2e

runtimes:
	@scripts/runtimes.sh
