PREFIX ?= /usr/local
DESTDIR ?=
DIST ?= dist
COMMANDS_PAGE ?= docs/commands.md

.PHONY: manual install uninstall packages docs test-install test-vm

# Man pages and completions, from the command definitions.
manual: need-go
	$(GO) run -trimpath -buildvcs=false ./packaging/manual share '$(BIN)/share'

docs: need-go
	$(GO) run -trimpath -buildvcs=false ./packaging/manual markdown '$(COMMANDS_PAGE)'

# With both goals, the jar is built first.
install: build manual $(filter yarn-jar,$(MAKECMDGOALS))
	packaging/install '$(BIN)' '$(DESTDIR)' '$(PREFIX)'

uninstall:
	packaging/uninstall '$(DESTDIR)' '$(PREFIX)'

# ARCHES="amd64 arm64" fetches the cross compiler too; once it is there, both are the default.
packages: need-go
	VERSION='$(VERSION)' DIST='$(DIST)' packaging/build $(ARCHES)

test-install: test-deps
	test/install/deps.sh
	$(GO) test -count=1 -timeout 60m -tags packages -v ./test/install

test-vm: test-deps packages
	test/vm/deps.sh
	$(GO) test -count=1 -timeout 60m -tags vm -v ./test/vm
