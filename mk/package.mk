.PHONY: build install dist check-dist check-crate check-dependencies check-semver

PREFIX ?= /usr/local
PLATFORMS ?= amd64-glibc amd64-musl arm64-glibc arm64-musl
# They travel in the environment, so that a path stays a path whatever it holds.
export PREFIX DESTDIR

build: lib cli build/LICENSES.txt ## Lay out the libraries, header, commands, Go module and chart under build/
	cd go && CGO_ENABLED=0 go build -o ../build/bin/nswatch-port ./cmd/nswatch-port
	release/lay-out build $(VERSION) build/LICENSES.txt
	release/completions build/bin/nswatch build

build/LICENSES.txt: release/licenses Cargo.lock go/go.mod | build/bin/nswatch
	release/licenses >$@

# Files of an older release would break the Go module and the chart, so those are replaced whole.
install: build ## Copy that layout under PREFIX (default /usr/local), inside DESTDIR if set
	root="$${DESTDIR:-}$${PREFIX/#\~/$$HOME}"; mkdir -p -- "$$root"; rm -rf -- "$$root/share/nswatch"; \
		cp -RP --remove-destination -- build/{bin,include,lib,share} "$$root/"

dist: ## Build a release for PLATFORMS (default: all four) into dist/; needs Go and micromamba
	for platform in $(PLATFORMS); do release/build-platform $$platform build/platforms/$$platform; done
	toolchain=$$(release/toolchain); PATH="$$toolchain/bin:$$PATH" release/licenses "$$toolchain" >build/platforms/LICENSES.txt
	release/pack $(VERSION) build/platforms/LICENSES.txt dist $(addprefix build/platforms/,$(PLATFORMS))

check-dist: ## Run what is in dist/ against a real API server, with qemu-user for other architectures
	cd tests && NSWATCH_COMMAND='$(CURDIR)'/build/platforms/$$(go env GOHOSTARCH)-musl/bin/nswatch \
		NSWATCH_DIST='$(CURDIR)/dist' PLATFORMS='$(PLATFORMS)' go test -count 1 -timeout 60m -p 1 -v -run 'TestRelease|TestOnRealPods' ./install ./node

check-crate: ## Pack the crate, and build what was packed
	cargo package --locked --allow-dirty

DENY_CHECKS ?= all
check-dependencies: ## Check the crates' licences, sources and advisories; needs cargo-deny
	cargo deny --locked check $(DENY_CHECKS)

LAST_RELEASE := 172c8f4
check-semver: ## Check the Rust API against the last release; needs cargo-semver-checks
	cargo semver-checks --package fission-nswatch --baseline-rev $(LAST_RELEASE) --release-type minor
