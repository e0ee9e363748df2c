package install_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"nswatch-tests/internal/cluster"
	"nswatch-tests/internal/testutil"
)

// platform says how this machine builds and runs programs for one platform of a release.
type platform struct {
	name, arch, cc, tags string
	// emulator is empty on the machine's own architecture.
	emulator []string
	// loader is what a program needs to use a shared library.
	loader string
}

func platformOf(s site, name string) platform {
	arch, libc, _ := strings.Cut(name, "-")
	machine := map[string]string{"amd64": "x86_64", "arm64": "aarch64"}[arch]
	p := platform{name: name, arch: arch, cc: machine + "-linux-gnu-gcc", loader: "/"}
	if libc == "musl" {
		p.cc, p.tags, p.loader = machine+"-linux-musl-gcc", "musl", "/lib/ld-musl-"+machine+".so.1"
	}
	if arch != runtime.GOARCH {
		p.emulator = []string{"qemu-" + machine, "-L", "/usr/" + machine + "-linux-gnu"}
	}
	if _, err := exec.LookPath(p.cc); err != nil && libc == "musl" {
		toolchain, err := exec.Command(filepath.Join(cluster.Root(), "release", "toolchain")).Output()
		testutil.Check(s, err)
		p.cc = fmt.Sprintf("%s/bin/zig cc -target %s-linux-musl", strings.TrimSpace(string(toolchain)), machine)
	}
	return p
}

func (p platform) command(args ...string) *exec.Cmd {
	args = append(p.emulator[:len(p.emulator):len(p.emulator)], args...)
	return exec.Command(args[0], args[1:]...)
}

// unpack checks the sums, and makes the platform's archive the site's installation.
func (s site) unpack(dist, platform string) site {
	s.prefix = s.TempDir()
	s.shell(dist, `sha256sum --check --quiet SHA256SUMS && tar -xzf nswatch-*-linux-`+platform+`.tar.gz -C "$P" --strip-components 1
		grep -q '^======== tokio v' "$P/share/nswatch/go/LICENSES.txt"`)
	return s
}

// goProgram builds examples/watch in a new module, for which it vendors ours.
func (s site) goProgram(p platform) string {
	dir := s.newModule()
	s.shell(dir, fmt.Sprintf(`go mod vendor && CGO_ENABLED=1 CGO_LDFLAGS=-static GOARCH=%s CC='%s' go build -tags netgo,osusergo,%s -o watch .`, p.arch, p.cc, p.tags))
	return filepath.Join(dir, "watch")
}

// packedBuild packs this machine's own build as `make dist` packs a cross-compiled one.
func packedBuild(s site) {
	name, dist := runtime.GOARCH+"-glibc", s.TempDir()
	s.shell(s.TempDir(), fmt.Sprintf(`ln -s "$P" %[1]s && "$EXAMPLES/../release/pack" 0.0.0 "$P/share/doc/nswatch/LICENSES.txt" '%[2]s' "$PWD/%[1]s"`, name, dist))
	s = s.unpack(dist, name)
	s.shell(dist, `ls nswatch-*.tgz`)
	dir := s.newModule()
	s.shell(dir, `go build -o watch . && { go build -tags musl . 2>&1 || true; } | grep -q 'leave out -tags musl'`)
	s.watches(exec.Command(filepath.Join(dir, "watch")))
}

func TestRelease(t *testing.T) {
	dist := os.Getenv("NSWATCH_DIST")
	if dist == "" {
		t.Skip("SKIPPED: the builds for each platform, which take too long to compile here: run make dist check-dist")
	}
	s := newSite(t)
	for name := range strings.FieldsSeq(os.Getenv("PLATFORMS")) {
		s.run(name, func(s site) {
			p := platformOf(s, name)
			s = s.unpack(dist, name)
			s.run("commands", func(s site) {
				testutil.Check(s, p.command(s.prefix+"/bin/nswatch-port", "--help").Run())
				status := p.command(s.prefix+"/bin/nswatch", "--kubeconfig", s.plane.Kubeconfig, "status")
				status.Stderr = s.Output()
				testutil.Check(s, status.Run())
			})
			s.run("C, static", func(s site) {
				dir := s.TempDir()
				s.shell(dir, p.cc+` -static "$EXAMPLES/c/watch.c" -I"$P/include" "$P/lib/libnswatch.a" -lm -ldl -lpthread -o watch`)
				s.watches(p.command(dir + "/watch"))
				s.shell(dir, p.cc+` -static "$EXAMPLES/../tests/c/panic.c" -I"$P/include" "$P/lib/libnswatch.a" -lm -ldl -lpthread -o panic`)
				testutil.Check(s, p.command(dir+"/panic").Run())
			})
			s.run("C, shared", func(s site) {
				if _, err := os.Stat(p.loader); err != nil {
					s.Skipf("SKIPPED: this machine has no %s", p.loader)
				}
				dir := s.TempDir()
				s.shell(dir, p.cc+` "$EXAMPLES/c/watch.c" -I"$P/include" -L"$P/lib" -lnswatch -lpthread -o watch`)
				s.watches(p.command(dir + "/watch"))
			})
			s.run("Go", func(s site) { s.watches(p.command(s.goProgram(p))) })
		})
	}
}
