package main

import (
	"fmt"
	"io/fs"
	"maps"
)

// releases tells a checkout's release by a file that came with it, since a
// checkout need not have a tag.
var releases = []struct {
	minor int
	file  string
}{
	{22, "go.mod"},
	{23, "pkg/auth/hmac/hmac.go"},
	{24, "pkg/conditions/conditions.go"},
	{25, "pkg/utils/crmanager/crmanager.go"},
	{26, "pkg/executor/start.go"},
	{27, "pkg/controller/membership.go"},
}

func releaseOf(checkout fs.FS) (minor int) {
	for _, release := range releases {
		if _, err := fs.Stat(checkout, release.file); err == nil {
			minor = release.minor
		}
	}
	return minor
}

func supported() string {
	return fmt.Sprintf("v1.%d to v1.%d", releases[0].minor, releases[len(releases)-1].minor)
}

// part is what the port does for one purpose. Each seams*.go registers its own.
type part struct {
	// from and through are the first and last minor release that need it. Zero is no bound.
	from, through int
	seams         []seam
	// glue maps each file that the part adds to its template.
	glue map[string]string
}

var parts []part

func register(more ...part) { parts = append(parts, more...) }

func (p part) isFor(minor int) bool { return p.from <= minor && (p.through == 0 || minor <= p.through) }

// partsFor joins the parts that a release needs.
func partsFor(minor int) part {
	joined := part{glue: map[string]string{}}
	for _, p := range parts {
		if p.isFor(minor) {
			joined.seams = append(joined.seams, p.seams...)
			maps.Copy(joined.glue, p.glue)
		}
	}
	return joined
}
