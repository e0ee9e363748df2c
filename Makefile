# `make help` lists the targets. Topics with more to them are in mk/.
SHELL := bash
.SHELLFLAGS := -eu -o pipefail -c
.DEFAULT_GOAL := build
.DELETE_ON_ERROR:

VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml | head -n 1)
TARGET_DIR := $(or $(CARGO_TARGET_DIR),target)
# PROFILE=dev builds the libraries and the command unoptimised, from what `cargo test` compiles anyway.
PROFILE ?= release
PROFILE_DIR := $(TARGET_DIR)/$(PROFILE:dev=debug)
SONAME := libnswatch.so.0
GO_MODULES := go tests examples tools/netpol
RUST_SOURCES := build/profile-$(PROFILE) Cargo.toml Cargo.lock build.rs $(shell find src -name '*.rs')

.PHONY: help lib cli header test test-local test-rust test-go test-cluster lint clean

help: ## List these targets
	@grep -hE '^[a-z0-9-]+:.*## ' $(MAKEFILE_LIST) | sed -E 's/:.*## /\t/' | sort | expand -t 16

lib: go/native/archive_id.go

cli: build/bin/nswatch

# A change of PROFILE makes this file anew, and so rebuilds what depends on it.
build/profile-$(PROFILE):
	mkdir -p build && rm -f build/profile-* && touch $@

build/lib/libnswatch.a: tools/seal-archive $(filter-out src/bin/%,$(RUST_SOURCES))
	cargo build --locked --profile $(PROFILE) --lib
	install -D -s -m 755 $(PROFILE_DIR)/libnswatch.so build/lib/$(SONAME)
	ln -sf $(SONAME) build/lib/libnswatch.so
	tools/seal-archive $(PROFILE_DIR)/libnswatch.a $@
	size $@

go/native/archive_id.go: build/lib/libnswatch.a
	cp $< go/native/libnswatch.a.new && mv go/native/libnswatch.a.new go/native/libnswatch.a
	release/archive-id $< >$@

build/bin/nswatch: $(RUST_SOURCES)
	cargo build --locked --profile $(PROFILE) --bin nswatch
	install -D $(PROFILE_DIR)/nswatch $@

header: ## Write include/nswatch.h, and Go's copy, from the Rust source
	NSWATCH_WRITE_HEADER=1 cargo test --locked --test header

# The cluster tests mostly wait, so the others run beside them.
test: lib cli ## Run every test that needs no Fission build
	$(MAKE) --no-print-directory --jobs=2 --keep-going test-cluster test-local

test-local:
	nice $(MAKE) --no-print-directory --jobs=1 --keep-going test-rust test-c test-go

test-rust: ## The Rust tests: unit, simulation, and the fake API server
	cargo test --locked

# The port has no goroutines, and is far slower under the race detector.
test-go: lib ## The Go tests, under the race detector
	cd go && go test -race $$(go list ./... | grep -v /cmd/) && go test ./cmd/...
	cd examples && go test -race ./...

# The tests in tests/cluster run one at a time and mostly wait, so each half gets a control plane.
HALF := ^Test[A-P]
CLUSTER_TESTS_first := -run '$(HALF)' ./cluster
CLUSTER_TESTS_second := -skip '$(HALF)' ./cluster
# The chart's policies are what depends most on the version of Kubernetes.
CLUSTER_TESTS_oldest := -run '^Test(Guard|ExecutorMay|CoreAnd|Customer|Tenants|TheLabelAlone)' ./cluster
test-cluster-oldest: export NSWATCH_KUBERNETES := 1.30
CLUSTER_TESTS_informers := ./informers
CLUSTER_TESTS_installed := -p 1 ./install ./node
CLUSTER_TESTS_others = -p 1 $$(go list ./... | grep -vE '^nswatch-tests/(cluster|informers|install|node)$$')

test-cluster: build check-rbac ## The tests against a real API server
	cd tests && go build -race ./...
	$(MAKE) --no-print-directory --jobs=3 --keep-going $(addprefix test-cluster-,first second informers others installed oldest)

# Only -v shows why a test was skipped, so the rest of what it prints is filtered out.
# Go's cache of results does not notice a change to the chart, the manual or the command.
test-cluster-%:
	cd tests && go test -race -count 1 -timeout 20m -v $(CLUSTER_TESTS_$*) 2>&1 | tee ../build/$@.log | grep --line-buffered -E '^(ok|FAIL)|SKIP' \
		|| { grep -vE '^ *(=== RUN|--- PASS)' ../build/$@.log; exit 1; }

lint: lib ## Run the linters; needs golangci-lint, shellcheck, mypy and actionlint
	cargo fmt --all --check
	unformatted=$$(gofmt -l $(GO_MODULES)); [ -z "$$unformatted" ] || { echo "run gofmt on: $$unformatted" >&2; exit 1; }
	for module in $(GO_MODULES); do tools/lint-go $$module; done
	cd go && NSWATCH_LINT=1 go test ./cmd/nswatch-port -run TestGluePassesTheLinter
	cargo clippy --locked --workspace --all-targets -- -D warnings
	git grep -lE '^#!.*\b(ba)?sh\b' | xargs shellcheck
	actionlint
	mypy --strict --cache-dir build/mypy examples/python

clean: ## Remove what was built
	rm -rf build dist $(TARGET_DIR) go/native/libnswatch.a go/native/archive_id.go

include mk/*.mk
