GPU_TESTS ?= dist/gpu-tests

.PHONY: test-gpu

# Copy the directory to a machine with an NVIDIA GPU; it needs no Go, compiler or network there.
test-gpu: need-go
	$(MAKE) build BIN='$(GPU_TESTS)'
	$(CC) -O2 -Wall -Werror -o '$(GPU_TESTS)/cudacall' test/gpu/testdata/cudacall.c -ldl
	CGO_ENABLED=0 $(GO) test -c -tags gpu -o '$(GPU_TESTS)/gpu.test' ./test/gpu
	@echo 'On a machine with an NVIDIA GPU, run: sudo $(GPU_TESTS)/gpu.test -test.v'
