# The Incus driver, against a real incusd on the emulated board. See docs/guides/incus.md.
INCUS_BOARD := .cache/board/trixie-incus

.PHONY: test-incus

# RECORD=1 keeps the daemon's replies in vm/incus/testdata, which make test replays.
test-incus: contents-arm64 lib/hutch/arm64/images/base.json
	@$(MAKE) -s board-system BOARD=$(INCUS_BOARD)
	@ZSTD_LEVEL=1 scripts/package/build.sh deb arm64 bin/board/hutch.deb base
	RECORD=$(RECORD) GIC=3 QEMU=10 BOARD=$(abspath $(INCUS_BOARD)) $(GO) test -tags board -count=1 -timeout 3h -v -run TestIncus ./e2e/board
