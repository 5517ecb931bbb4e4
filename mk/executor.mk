.PHONY: bench-executor stress-executor

bench: bench-executor
bench-executor: test-deps
	$(GO) test -count=1 -timeout 30m -tags bench -v -p 1 -run '^TestBench' ./test/executor ./test/yarncontainers

stress: stress-executor
stress-executor: test-deps
	$(GO) test -count=1 -timeout 60m -v -run '^(TestKilledAtEachStep|TestManyStarts|TestHugeReports.*)$$' ./test/executor -args -starts 1000
