.PHONY: real-models test-models

# Compares hutch with each model's own code. It downloads several GB, most of it PyTorch.
test-models: all onnxruntime models real-models
	$(GO) test -tags models -count=1 -timeout 60m -run RealModel ./...

real-models:
	scripts/real-models/prepare.sh
