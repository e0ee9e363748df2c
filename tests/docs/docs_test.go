// Package docs_test keeps the manual's links, snippets and commands working.
package docs_test

import (
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"nswatch-tests/internal/cluster"
	"nswatch-tests/internal/manual"
	"nswatch-tests/internal/testutil"
)

func eachPage(t *testing.T, test func(*testing.T, manual.Page)) {
	pages := testutil.Must(manual.All())(t)
	if len(pages) == 0 {
		t.Fatal("there are no pages")
	}
	for _, page := range pages {
		t.Run(page.Path, func(t *testing.T) { test(t, page) })
	}
}

var (
	link        = regexp.MustCompile(`\]\(([^):]*?)(?:#([^)]*))?\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	punctuation = regexp.MustCompile(`[^\w -]`)
)

func hasHeading(page manual.Page, anchor string) bool {
	for _, match := range heading.FindAllStringSubmatch(page.Prose, -1) {
		if strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-") == anchor {
			return true
		}
	}
	return false
}

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	eachPage(t, func(t *testing.T, page manual.Page) {
		for _, match := range link.FindAllStringSubmatch(page.Prose, -1) {
			target, anchor := page.Path, match[2]
			if match[1] != "" {
				target = filepath.Join(filepath.Dir(page.Path), match[1])
			}
			if _, err := os.Stat(filepath.Join(cluster.Root(), target)); err != nil {
				t.Error(err)
			} else if anchor != "" && !hasHeading(testutil.Must(manual.Read(target))(t), anchor) {
				t.Errorf("%s has no heading #%s", target, anchor)
			}
		}
	})
}

func withoutLayout(code string) string { return strings.Join(strings.Fields(code), " ") }

// Other tests compile all of examples/, and run most of it.
func TestEverySnippetComesFromAnExample(t *testing.T) {
	examples := map[string]string{}
	err := filepath.WalkDir(filepath.Join(cluster.Root(), "examples"), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			examples[filepath.Ext(path)] += withoutLayout(string(testutil.Must(os.ReadFile(path))(t)))
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	eachPage(t, func(t *testing.T, page manual.Page) {
		for _, block := range page.Blocks {
			switch block.Language {
			case "go", "c":
				if !strings.Contains(examples["."+block.Language], withoutLayout(block.Code)) {
					t.Errorf("no file under examples/ has this code:\n%s", block.Code)
				}
			case "json":
				if err := decodesAsJSON(block.Code); err != nil {
					t.Errorf("%v:\n%s", err, block.Code)
				}
			case "sh", "yaml", "text":
			default:
				t.Errorf("no test checks a block in the language %q:\n%s", block.Language, block.Code)
			}
		}
	})
}

func decodesAsJSON(code string) error {
	for values := json.NewDecoder(strings.NewReader(code)); values.More(); {
		if err := values.Decode(new(any)); err != nil {
			return err
		}
	}
	return nil
}
