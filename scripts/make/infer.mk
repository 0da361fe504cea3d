ONNX := .cache/onnx
ONNX_RUNTIME := $(ONNX)/$(shell sed -n 's/^version=//p' scripts/onnx.sh)

.PHONY: onnxruntime models demo-infer

# ONNX Runtime comes through npm, which set-up does not install unasked.
setup: $(if $(shell command -v npm),onnxruntime)

build: infer-$(ARCH)

infer-%:
	@echo "==> Building hutch-infer for $*"
	@GOARCH=$* $(BUILD) -o lib/hutch/$*/hutch-infer ./cmd/hutch-infer

onnxruntime: $(LIB)/libonnxruntime.so.1

models: $(ONNX)/models/rec.onnx

test test-peers bench: onnxruntime models
test-peers: $(ONNX_RUNTIME)/$(ARCH)/onnxruntime_binding.node

# PICTURE=FILE reads one of your own.
demo-infer: all onnxruntime models
	@$(GO) run ./scripts/demo-infer bin/hutch $(if $(PICTURE),"$(PICTURE)")

lib/hutch/%/libonnxruntime.so.1: $(ONNX_RUNTIME)/%/libonnxruntime.so.1
	@install -D -m 644 $< $@

.PRECIOUS: $(ONNX_RUNTIME)/%/libonnxruntime.so.1
$(ONNX_RUNTIME)/%/libonnxruntime.so.1: scripts/onnx.sh
	@scripts/onnx.sh runtime $*

$(ONNX_RUNTIME)/%/onnxruntime_binding.node: scripts/onnx.sh
	@scripts/onnx.sh binding $*

$(ONNX)/models/rec.onnx: scripts/onnx.sh
	@scripts/onnx.sh models
