# sudo drops Go from PATH, so look where Go is usually installed too.
GO ?= $(shell scripts/find-go)
export GO
ifneq ($(GO),)
export PATH := $(PATH):$(dir $(GO))
endif

BIN ?= bin
# A source archive has no history to take a version from.
VERSION ?= $(or $(patsubst v%,%,$(shell test -e .git && git describe --tags --match 'v[0-9]*' --dirty 2>/dev/null)),0.1.0)
LDFLAGS := -s -w -X accelgate/internal/version.Version=$(VERSION)
GOBUILD = $(GO) build -trimpath -buildvcs=false
STATIC := $(filter-out ./cmd/accelgate ./cmd/accelgate-dra,$(wildcard ./cmd/*))
FUZZTIME ?= 1m
# go-nvml binds NVML's deprecated calls too, and would print a warning for each.
override CGO_CFLAGS := $(or $(CGO_CFLAGS),-O2) -Wno-deprecated-declarations
export CGO_CFLAGS

.PHONY: build need-go test-deps test lint fuzz demo bench stress clean

# go-nvml's symbols are bound once NVML is loaded; with -z now the program dies at start.
build: need-go
	CGO_ENABLED=1 $(GOBUILD) -ldflags '$(LDFLAGS) -extldflags=-Wl,-z,lazy' -o '$(BIN)/' ./cmd/accelgate
	$(if $(STATIC),CGO_ENABLED=0 $(GOBUILD) -ldflags '$(LDFLAGS)' -o '$(BIN)/' $(STATIC))

need-go:
	@test -n '$(GO)' || { echo 'Go was not found; install it, or name it: make GO=/path/to/go' >&2; exit 1; }

test-deps: need-go
	@test "$$(id -u)" = 0 || { echo 'this starts containers, which needs root: sudo make $(MAKECMDGOALS)' >&2; exit 1; }
	@for script in scripts/test-deps.d/*.sh; do bash "$$script" || exit; done

test: test-deps build
	scripts/test

lint: need-go
	scripts/lint $(PACKAGES)

fuzz: need-go
	scripts/fuzz $(FUZZTIME)

demo: need-go
	@scripts/demo

bench: test-deps
	scripts/bench-deps
	$(GO) test -count=1 -timeout 60m -tags bench -v ./test/bench

stress: test-deps
	$(GO) test -count=1 -timeout 120m -v ./test/stress -args -long

clean:
	rm -rf bin dist

include $(wildcard mk/*.mk)
