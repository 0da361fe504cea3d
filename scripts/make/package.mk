# Packages, and the emulated board that tests them. See docs/guides/install.md.
ARCHES ?= arm64 amd64
IMAGES ?= base python
DIST := bin/dist
GIC ?= 2
QEMU ?= 7.2
DEBIAN_7.2 := bookworm
DEBIAN_10 := trixie
BOARD = .cache/board/$(or $(DEBIAN_$(QEMU)),$(error QEMU must be 7.2 or 10))

.PHONY: deb release test-board

deb: $(ARCHES:%=deb-%)

release: clean-dist deb $(ARCHES:%=tarball-%)
	cd $(DIST) && sha256sum hutch* >SHA256SUMS

test-board: build contents-arm64 lib/hutch/arm64/images/base.json board-system models
	@scripts/packages.sh need mosquitto:mosquitto
	@ZSTD_LEVEL=1 scripts/package/build.sh deb arm64 bin/board/hutch.deb base
	GIC=$(GIC) QEMU=$(QEMU) BOARD=$(abspath $(BOARD)) $(GO) test -tags board -count=1 -timeout 2h -v -run TestBoard ./e2e/board

deb-%: contents-% images-%
	@scripts/package/build.sh deb $* $(DIST)/hutch_%_$*.deb $(IMAGES)

tarball-%: contents-% images-%
	@scripts/package/build.sh tar $* $(DIST)/hutch-%-linux-$*.tar.gz $(IMAGES)

# This machine's own hutch prints the man page and the completions.
contents-%: hutch-$(ARCH) hutch-% guest-% infer-% mcp-% hub-%
	@$(MAKE) -s lib/hutch/$*/kernel lib/hutch/$*/libonnxruntime.so.1

images-%:
	@$(MAKE) -s $(IMAGES:%=lib/hutch/$*/images/%.json)

hutch-%:
	@echo "==> Building hutch for $*"
	@GOARCH=$* $(BUILD) -o bin/$*/hutch ./cmd/hutch

board-system:
	@scripts/packages.sh need qemu-system-aarch64:qemu-system-arm cpio:cpio fakeroot:fakeroot
	@$(MAKE) -s $(BOARD)/disk

.cache/board/%/disk: $(wildcard scripts/board/*) | packages-run
	@scripts/board/system.sh $* $(@D)

clean-dist:
	@rm -rf $(DIST)
