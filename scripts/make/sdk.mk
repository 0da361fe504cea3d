.PHONY: sdk-install

test-peers bench: sdk-install

sdk-install:
	@scripts/sdk-install.sh
