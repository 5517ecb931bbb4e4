HADOOP ?= 3.5.0

.PHONY: yarn-jar test-hadoop test-yarn-long test-spark

yarn-jar:
	scripts/yarn-jar '$(BIN)/accelgate-yarn.jar'

# The tests that `make test` runs on Hadoop 3.4.2, on another version.
test-hadoop: test-deps
	scripts/test-deps.d/30-hadoop.sh $(HADOOP)
	ACCELGATE_TEST_HADOOP=$(HADOOP) $(GO) test -count=1 -timeout 40m ./test/yarn

# 200 jobs of mixed runtimes, kinds and sizes, on Hadoop 3.4.2 and on 3.5.0.
test-yarn-long: test-deps
	$(GO) test -count=1 -timeout 90m -v -run TestMixedJobs ./test/yarncontainers -args -long

test-spark: test-deps
	scripts/test-deps.d/30-hadoop.sh 3.3.6 spark
	$(GO) test -count=1 -timeout 20m -tags spark -run Spark ./test/yarn
