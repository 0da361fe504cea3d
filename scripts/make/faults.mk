# Injected faults and fuzzing. See docs/internals/faults.md.
SEED ?= 1
ROUNDS ?= 50
FAULTS ?= .
FUZZTIME ?= 10s

.PHONY: test-faults test-faults-short fuzz

test-faults: all hutch-arm64 guest-arm64 lib/hutch/arm64/kernel lib/hutch/arm64/images/base.json board-system
	SEED=$(SEED) ROUNDS=$(ROUNDS) GIC=$(GIC) BOARD=$(abspath $(BOARD)) $(GO) test -tags faults -count=1 -timeout 3h -v -run '^TestFaults$$/($(FAULTS))' ./e2e

test-faults-short:
	@$(MAKE) test-faults ROUNDS=3 SOAK_TASKS=30 FAULTS='PowerCuts|IgnoredFlushes|DamagedBlocks|HostileGuest|QEMUCrashes|UpstreamHangs'

fuzz:
	@scripts/fuzz.sh $(FUZZTIME) '$(FUZZ)'
