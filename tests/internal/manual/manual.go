// Package manual reads the project's Markdown pages, for the tests that keep them true.
package manual

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"nswatch-tests/internal/cluster"
)

// Page is one file, with its code blocks taken out of the prose.
type Page struct {
	// Path is relative to the checkout.
	Path   string
	Prose  string
	Blocks []Block
}

// Block is a fenced block of code.
type Block struct{ Language, Code string }

var fence = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```$")

// Read reads one page.
func Read(path string) (Page, error) {
	text, err := os.ReadFile(filepath.Join(cluster.Root(), path))
	page := Page{Path: path, Prose: fence.ReplaceAllString(string(text), "")}
	for _, match := range fence.FindAllStringSubmatch(string(text), -1) {
		page.Blocks = append(page.Blocks, Block{match[1], match[2]})
	}
	return page, err
}

// All reads every page.
func All() (pages []Page, _ error) {
	for _, pattern := range []string{"*.md", "docs/*.md"} {
		paths, _ := filepath.Glob(filepath.Join(cluster.Root(), pattern)) // The pattern is valid.
		for _, path := range paths {
			page, err := Read(strings.TrimPrefix(path, cluster.Root()+"/"))
			if err != nil {
				return nil, err
			}
			pages = append(pages, page)
		}
	}
	return pages, nil
}

// Script joins the page's blocks of shell commands.
func (p Page) Script() (script string) {
	for _, block := range p.Blocks {
		if block.Language == "sh" {
			script += block.Code
		}
	}
	return script
}
