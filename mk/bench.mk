.PHONY: bench bench-core bench-provision

# One after another even under -j, since each needs the machine to itself.
bench: lib ## Run every benchmark beside its peer, and print the ratios
	$(MAKE) -j1 bench-core bench-provision bench-informers

bench-core: lib ## Latency, first sync, memory, scale, reads, admission, a burst and a watch reset; BENCH=name picks some
	cd tests && go run ./bench $(BENCH)

bench-provision: lib ## Label to provisioned
	cd tests && go test ./cluster -run '^$$' -bench LabelToProvisioned -benchtime 200x
