.PHONY: soak

SOAK_DURATION ?= 2m
SOAK_SEED ?= 1
export SOAK_DURATION SOAK_SEED

# Every wait in the test has its own deadline, so Go's is off.
soak: lib ## Churn, API server kills and bad subscribers for SOAK_DURATION (default 2m), from SOAK_SEED
	cd tests && NSWATCH_SOAK=1 go test ./soak -run '^TestSoak$$' -count 1 -timeout 0 -v
