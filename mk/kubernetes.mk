DRA_IMAGE ?= dist/accelgate-dra.tar

.PHONY: dra dra-image test-kubernetes-long

# A goal of its own, so that `make build` downloads none of Kubernetes' modules.
dra: need-go
	CGO_ENABLED=0 $(GOBUILD) -ldflags '$(LDFLAGS)' -o '$(BIN)/' ./cmd/accelgate-dra

dra-image: dra
	packaging/kubernetes/image '$(BIN)/accelgate-dra' '$(DRA_IMAGE)' '$(VERSION)'

stress: test-kubernetes-long
test-kubernetes-long: test-deps
	$(GO) test -count=1 -timeout 40m -v ./test/kubernetes -args -long
