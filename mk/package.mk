.PHONY: build install dist check-crate

PREFIX ?= /usr/local
DIST := nswatch-$(VERSION)-linux-$(shell uname -m)
# They travel in the environment, so that a path stays a path whatever it holds.
export PREFIX DESTDIR

build: lib cli ## Lay out the libraries, header, commands, Go module and chart under build/
	cd go && CGO_ENABLED=0 go build -o ../build/bin/nswatch-port ./cmd/nswatch-port
	install -D -m 644 include/nswatch.h build/include/nswatch.h
	mkdir -p build/lib/pkgconfig && sed 's/@VERSION@/$(VERSION)/' nswatch.pc.in >build/lib/pkgconfig/nswatch.pc
	rm -rf build/share && mkdir -p build/share/{nswatch,doc/nswatch,bash-completion/completions,zsh/site-functions,fish/vendor_completions.d}
	tar -c --exclude='*_test.go' --exclude=testdata go | tar -x --no-same-owner -C build/share/nswatch
	cp LICENSE build/share/nswatch/go/
	cp -R deploy/chart deploy/multitenant/rbac.yaml build/share/nswatch/
	cp -R LICENSE README.md docs build/share/doc/nswatch/
	build/bin/nswatch completions bash >build/share/bash-completion/completions/nswatch
	build/bin/nswatch completions zsh >build/share/zsh/site-functions/_nswatch
	build/bin/nswatch completions fish >build/share/fish/vendor_completions.d/nswatch.fish

# Files of an older release would break the Go module and the chart, so those are replaced whole.
install: build ## Copy that layout under PREFIX (default /usr/local), inside DESTDIR if set
	root="$${DESTDIR:-}$${PREFIX/#\~/$$HOME}"; mkdir -p -- "$$root"; rm -rf -- "$$root/share/nswatch"; \
		cp -RP --remove-destination -- build/{bin,include,lib,share} "$$root/"

dist: build ## Pack that layout into dist/
	mkdir -p dist
	tar -czf dist/$(DIST).tar.gz --owner=0 --group=0 --sort=name --transform 's,^,$(DIST)/,S' -C build bin include lib share
	cd dist && sha256sum $(DIST).tar.gz >$(DIST).tar.gz.sha256

check-crate: ## Pack the crate, and build what was packed
	cargo package --locked --allow-dirty
