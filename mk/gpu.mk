GPU_TESTS ?= dist/gpu-tests

.PHONY: test-gpu

# Copy the directory to a machine with an NVIDIA GPU; it needs no Go, compiler or network there.
test-gpu: need-go
	$(MAKE) build BIN='$(GPU_TESTS)'
	$(CC) -O2 -Wall -Werror -o '$(GPU_TESTS)/cudacall' test/gpu/testdata/cudacall.c -ldl
	# A root filesystem with that program and the C library, and a runc that needs no library.
	install -D '$(GPU_TESTS)/cudacall' '$(GPU_TESTS)/rootfs/cudacall'
	libc=$$(ldd '$(GPU_TESTS)/cudacall' | grep -o '/[^ ]*/libc\.so\.6') && cp -L --parents -t '$(GPU_TESTS)/rootfs' \
		$$(ldd '$(GPU_TESTS)/cudacall' | grep -o '/[^ ]*') $$(ls $${libc%/*}/libm.so.6 $${libc%/*}/libdl.so.2 $${libc%/*}/libpthread.so.0 $${libc%/*}/librt.so.1)
	CGO_ENABLED=1 GOBIN='$(abspath $(GPU_TESTS))' $(GO) install -tags netgo,osusergo -ldflags '-s -w -extldflags -static' github.com/opencontainers/runc@v1.6.1
	CGO_ENABLED=0 $(GO) test -c -tags gpu -o '$(GPU_TESTS)/gpu.test' ./test/gpu
	@echo 'On a machine with an NVIDIA GPU, run: sudo $(GPU_TESTS)/gpu.test -test.v'
