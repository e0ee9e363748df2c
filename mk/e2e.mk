.PHONY: e2e bench-informers

E2E_TENANTS ?= 250
E2E_MODE ?= cluster
E2E_RUN ?=

# The values travel in the environment, so that a path stays a path whatever it holds.
e2e: export FISSION_BUNDLE := $(FISSION_BUNDLE)
e2e: export FISSION_SRC := $(FISSION_SRC)
e2e: export E2E_TENANTS := $(E2E_TENANTS)
e2e: export E2E_MODE := $(E2E_MODE)
e2e: export E2E_RUN := $(E2E_RUN)
e2e: ## Run a ported bundle end to end: FISSION_BUNDLE=path FISSION_SRC=path
	@test -n "$$FISSION_BUNDLE" && test -n "$$FISSION_SRC" \
		|| { echo "usage: make e2e FISSION_BUNDLE=path/to/fission-bundle FISSION_SRC=path/to/its/checkout (see docs/porting.md)" >&2; exit 2; }
	@FISSION_BUNDLE=$$(realpath -e -- "$$FISSION_BUNDLE") && FISSION_SRC=$$(realpath -e -- "$$FISSION_SRC") \
		&& cd tests/e2e && go test -count=1 -timeout 40m -v -run "TestBundle/($$E2E_RUN)"

bench-informers: lib ## Watches and memory of go/informers beside an informer per tenant
	cd tests && go test -run '^$$' -bench Footprint -benchtime 1x ./informers
