.PHONY: e2e compare conformance bench-informers

E2E_PATHS := FISSION_BUNDLE FISSION_SRC FISSION_FETCHER FISSION_BUILDER FISSION_CLI E2E_STOCK_BUNDLE E2E_OLD_BUNDLE E2E_OLD_CHART E2E_PREVIOUS_BUNDLE E2E_PREVIOUS_SRC E2E_NODE
CONFORMANCE_PATHS := FISSION_BUNDLE STOCK_BUNDLE FISSION_SRC FISSION_FETCHER CONFORMANCE_SUITES CONFORMANCE_IMAGES CONFORMANCE_OUTPUT

# Make exports the variables of its command line, so a path stays a path whatever it holds.
# The tests run in their own folder, and so need absolute ones.
absolute = for name in $(1); do [[ $${!name:-/} == /* ]] || export "$$name=$$PWD/$${!name}"; done

e2e: cli ## Run a ported Fission on real pods, as root: FISSION_BUNDLE=path FISSION_SRC=path
	@test -n "$${FISSION_BUNDLE:-}" && test -n "$${FISSION_SRC:-}" \
		|| { echo "usage: make e2e FISSION_BUNDLE=path/to/fission-bundle FISSION_SRC=path/to/its/checkout (see docs/testing.md)" >&2; exit 2; }
	@$(call absolute,$(E2E_PATHS)); \
		cd tests/e2e; failed=0; \
		[[ $${E2E_RUN:-} == IdleTenants ]] || go test -count=1 -timeout 90m -v -run "TestBundle/($${E2E_RUN:-})" || failed=1; \
		[[ $${E2E_RUN:-IdleTenants} != *IdleTenants* ]] || go test -count=1 -timeout 90m -v -run TestIdleTenants || failed=1; \
		exit $$failed

compare: cli ## Measure a ported v1.27 beside Fission's own tenancy, as root: see docs/performance.md
	@test -n "$${FISSION_BUNDLE:-}" || { echo "usage: make compare FISSION_BUNDLE=path FISSION_SRC=path E2E_STOCK_BUNDLE=path" >&2; exit 2; }
	@$(call absolute,$(E2E_PATHS)); cd tests/e2e && COMPARE=1 go test -count=1 -timeout 90m -v -run TestBesideFissionsTenancy

conformance: cli ## Run Fission's own integration suite on stock and ported, as root: see docs/testing.md
	@$(call absolute,$(CONFORMANCE_PATHS)); cd tests && go run ./conformance

bench-informers: lib ## Watches and memory of go/informers beside an informer per tenant
	cd tests && go test -run '^$$' -bench Footprint -benchtime 1x ./informers
