.PHONY: demo-fleet packages-broker packages-curl

build: hub-$(ARCH)

hub-%:
	@echo "==> Building hutch-hub for $*"
	@GOARCH=$* $(BUILD) -o lib/hutch/$*/hutch-hub ./cmd/hutch-hub

demo-fleet: all packages-broker
	@$(GO) run ./scripts/demo-fleet bin/hutch

bench: packages-broker

packages-broker:
	@scripts/packages.sh need mosquitto:mosquitto mosquitto_pub:mosquitto-clients

# The protocol's page calls the hub with it.
test: packages-curl

packages-curl:
	@scripts/packages.sh need curl:curl
