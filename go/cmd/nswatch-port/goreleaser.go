package main

import (
	"errors"
	"io/fs"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Fission's release build, which skaffold uses too, turns cgo off for every program.
const (
	releaseConfig = ".goreleaser.yml"
	bundleID      = "fission-bundle"
	addedMark     = " # added by nswatch-port"
)

// bundleSettings override those that the bundle's entry inherits. The link is static because the
// bundle's image has no libc. CGO_LDFLAGS leaves the inherited ldflags, with the version, alone.
var bundleSettings = []string{
	`env: [CGO_ENABLED=1, CGO_LDFLAGS=-static, 'CC={{ if eq .Arch "arm64" }}{{ envOrDefault "CC_ARM64" "aarch64-linux-gnu-gcc" }}` +
		`{{ else }}{{ envOrDefault "CC_AMD64" "x86_64-linux-gnu-gcc" }}{{ end }}']`,
	`tags: [netgo, osusergo]`,
}

const (
	releaseBuildEdited = `The bundle's entry in .goreleaser.yml now uses cgo, so goreleaser and skaffold need the C compilers
x86_64-linux-gnu-gcc and aarch64-linux-gnu-gcc, or others named in CC_AMD64 and CC_ARM64.
`
	releaseBuildLeft = `If you release with goreleaser, give the bundle's entry those settings yourself:
.goreleaser.yml is absent, or its entry fission-bundle is missing or has its own env or tags.
`
)

// stockReleaseConfig returns the file's lines without ours, and puts them into wanted.
func stockReleaseConfig(checkout fs.FS, wanted map[string][]byte) ([]string, error) {
	text, err := fs.ReadFile(checkout, releaseConfig)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	stock := slices.DeleteFunc(lines(text), func(line string) bool {
		return strings.HasSuffix(strings.TrimSpace(line), addedMark)
	})
	wanted[releaseConfig] = []byte(strings.Join(stock, ""))
	return stock, err
}

// portReleaseConfig edits the file as text, so that the rest of it stays as it is.
// It returns what the user must know.
func portReleaseConfig(checkout fs.FS, wanted map[string][]byte) (note string, _ error) {
	stock, err := stockReleaseConfig(checkout, wanted)
	id := bundleEntry(wanted[releaseConfig])
	if id == nil {
		return releaseBuildLeft, err
	}
	eol := lineEnding(wanted[releaseConfig])
	var added []string
	for _, setting := range bundleSettings {
		added = append(added, strings.Repeat(" ", id.Column-1)+setting+addedMark+eol)
	}
	wanted[releaseConfig] = []byte(strings.Join(slices.Insert(stock, id.Line, added...), ""))
	return releaseBuildEdited, err
}

// bundleEntry returns the key "id" of the bundle's entry, if lines can be added below it.
func bundleEntry(text []byte) *yaml.Node {
	var config struct{ Builds []yaml.Node }
	if yaml.Unmarshal(text, &config) != nil {
		return nil
	}
	for _, entry := range config.Builds {
		keys := map[string]*yaml.Node{}
		isBundle := false
		for pair := range slices.Chunk(entry.Content, 2) {
			keys[pair[0].Value] = pair[0]
			isBundle = isBundle || pair[0].Value == "id" && pair[len(pair)-1].Value == bundleID
		}
		if isBundle && entry.Style != yaml.FlowStyle && keys["env"] == nil && keys["tags"] == nil {
			return keys["id"]
		}
	}
	return nil
}
