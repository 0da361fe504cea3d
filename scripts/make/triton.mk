.PHONY: tritonclient

test-peers: tritonclient

tritonclient:
	@scripts/triton.sh
