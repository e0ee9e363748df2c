.PHONY: test-c test-valgrind simulate fuzz

HISTORIES ?= 1000000
FUZZ_SECONDS ?= 60
FUZZ_TARGETS ?= abi parsers

test-c: lib ## The C test, the header as C99 and C++17, and the last release's constants
	tests/c/run

test-valgrind: lib ## The same under valgrind
	tests/c/run valgrind --quiet --error-exitcode=1 --leak-check=full --errors-for-leak-kinds=definite,indirect --show-leak-kinds=definite,indirect

simulate: ## Check HISTORIES (default: a million) random histories against the model
	NSWATCH_HISTORIES=$(HISTORIES) cargo test --locked --config profile.test.package.fission-nswatch.opt-level=2 --lib simulation -- --nocapture

fuzz: ## Fuzz sequences of ABI calls, and our parsers, for FUZZ_SECONDS each
	for target in $(FUZZ_TARGETS); do \
		mkdir -p fuzz/corpus/$$target fuzz/artifacts; \
		RUSTC_WORKSPACE_WRAPPER=$(CURDIR)/fuzz/instrument cargo run --locked --manifest-path fuzz/Cargo.toml --example $$target -- \
			fuzz/corpus/$$target -dict=fuzz/words.dict -artifact_prefix=fuzz/artifacts/ -max_total_time=$(FUZZ_SECONDS) -timeout=30; \
	done
