PREFIX ?= /usr/local
GO ?= go
ARCH := $(if $(filter aarch64,$(shell uname -m)),arm64,amd64)
OTHER_ARCH := $(filter-out $(ARCH),amd64 arm64)
LIB := lib/hutch/$(ARCH)
BUILD := CGO_ENABLED=0 $(GO) build -trimpath -ldflags='-s -w'
LINT_VERSION := v2.15.0
LINT := .cache/bin/golangci-lint-$(LINT_VERSION)

PACKAGES_base := curl jq git
PACKAGES_python := $(PACKAGES_base) python3 python3-pip python3-venv

.PHONY: all setup build install demo test test-stress test-peers lint vulncheck bench clean
.DELETE_ON_ERROR:
.NOTPARALLEL:

all: setup build

include $(wildcard scripts/make/*.mk)

# QEMU, the guest kernel and the built-in images. All of it is cached.
setup: packages-run $(LIB)/kernel $(LIB)/images/base.json $(LIB)/images/python.json

build: guest-$(ARCH)
	@echo "==> Building bin/hutch"
	@$(BUILD) -o bin/hutch ./cmd/hutch

# Under sudo it installs what you have built, so that root builds nothing in your tree.
install: $(if $(and $(SUDO_USER),$(wildcard bin/hutch)),,all)
	install -D bin/hutch "$(DESTDIR)$(PREFIX)/bin/hutch"
	rm -rf "$(DESTDIR)$(PREFIX)/$(LIB)"
	install -d "$(DESTDIR)$(PREFIX)/$(LIB)"
	cp -R $(LIB)/. "$(DESTDIR)$(PREFIX)/$(LIB)"
	chmod -R a+rX "$(DESTDIR)$(PREFIX)/$(LIB)"

demo: all
	@$(GO) run ./scripts/demo bin/hutch

# The tests that take longest: they repeat a fault many times, or take several nodes through a long story.
STRESS := KillAtEachPointOfAWrite|AGuestThatMisbehaves|AFleetUnderFire|AThousandCommands|ACrowdGetsThrough|CheckpointsUnderTraffic
STRESS := $(STRESS)|TheGreenhouse|PorchLight|ADeploymentBringsItsRelease|UpgradesThatFail|AReleaseThatANodeMustNotRun|AFollower
STRESS := $(STRESS)|ChildStartsOnce|ChildrenOnAFullBoard|StepsGoOnAfterAStop|UnusableCheckpoints|AGuestThatFillsItsMemory|ARestoredNodeRejoins
STRESS := $(STRESS)|NodesRefillARestoredHub|AReleaseIsFetchedWithin|AnOutageIsNotHeld|AReleaseThatAloneMisses|ADayOfFortyGreenhouses
STRESS := $(STRESS)|AProposalOvertakes|TheLargestPlan
TEST := $(GO) test -race -count=1 -p 3 -parallel 3 -timeout 20m

# The other architecture is emulated, so that both machine types are tested everywhere. The longest packages start first.
test: all packages-test lib/hutch/$(OTHER_ARCH)/kernel lib/hutch/$(OTHER_ARCH)/images/base.json guest-$(OTHER_ARCH)
	$(TEST) -skip '$(STRESS)' ./e2e ./vm/qemu ./agent/internal/bridge ./sync/link ./sync/hub ./internal/mqtt ./...

test-stress: all packages-test
	$(TEST) -run '$(STRESS)' ./e2e ./vm/qemu ./sync/link ./agent/internal/bridge ./agent/internal/gate/internal/day

test-peers: all packages-test packages-peers
	scripts/peers.sh
	$(GO) test -tags peers -count=1 -timeout 30m -run Peer $$(git grep -l --untracked "^func TestPeer" -- "*.go" | sed "s|/[^/]*$$||; s|^|./|" | sort -u)

lint: packages-lint $(LINT)
	@unformatted=$$(gofmt -l $$(git ls-files -co --exclude-standard '*.go')); [ -z "$$unformatted" ] || { echo "run gofmt on: $$unformatted"; exit 1; }
	$(GO) vet -tags peers,board,faults,models ./...
	$(LINT) run --build-tags peers,board,faults,models ./...
	shellcheck -x $$(git ls-files -co --exclude-standard '*.sh') .ci/run
	scripts/lint-scripts.sh
	scripts/modules.sh
	GOARCH=arm64 CGO_ENABLED=0 $(GO) build ./...

# VULNDB=file://FOLDER reads a copy of the database.
vulncheck:
	$(GO) run golang.org/x/vuln/cmd/govulncheck@v1.11.0 $(if $(VULNDB),-db $(VULNDB)) ./...

bench: all
	@scripts/bench-peers.sh
	@PATH="$(CURDIR)/.cache/bench/bin:$$PATH" $(GO) run ./scripts/bench bin/hutch $(PARTS)

clean:
	rm -rf bin lib .cache

packages-%:
	@scripts/packages.sh $*

guest-%:
	@echo "==> Building hutch-guest for $*"
	@GOARCH=$* $(BUILD) -tags nethttpomithttp2 -o lib/hutch/$*/hutch-guest ./cmd/hutch-guest

lib/hutch/%/kernel: scripts/kernel.sh | packages-run
	@scripts/kernel.sh $* $(@D)

# The stem is ARCH/images/NAME.
lib/hutch/%.json: scripts/rootfs.sh | packages-run
	@rm -rf .cache/root
	@scripts/rootfs.sh $(subst /images,,$(*D)) .cache/root $(PACKAGES_$(*F))
	@$(GO) run ./scripts/mkimage $(*F) $(subst /images,,$(*D)) .cache/root $(@D)
	@rm -rf .cache/root

$(LINT):
	@echo "==> Building golangci-lint $(LINT_VERSION)"
	GOBIN=$(CURDIR)/$(@D) $(GO) install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)
	mv $(@D)/golangci-lint $@
