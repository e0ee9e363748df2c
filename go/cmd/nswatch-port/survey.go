package main

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
)

// gluePackages are those whose import a seam may need.
var gluePackages = []string{"/pkg/utils", "/pkg/utils/crmanager"}

// fewProblems is how many a message spells out. Of more, it names the folders.
const fewProblems = 5

// survey is how well the seams of a release fit a checkout.
type survey struct {
	minor int
	// edited has the ported text of each file with a seam.
	edited map[string][]byte
	// extra are the places that need a seam, and have none in the tables.
	found, missed, extra []place
}

type place struct{ file, function, what string }

func (p place) String() string { return fmt.Sprintf("%s: in %s, %s", p.file, p.function, p.what) }

func surveySeams(checkout fs.FS, fission string) (*survey, error) {
	s := &survey{minor: releaseOf(checkout), edited: map[string][]byte{}}
	for _, seam := range partsFor(s.minor).seams {
		text, err := s.port(checkout, seam, fission)
		if err != nil {
			return nil, err
		}
		if at := (place{seam.file, seam.function, seam.what}); text == nil {
			s.missed = append(s.missed, at)
		} else {
			s.found, s.edited[seam.file] = append(s.found, at), text
		}
	}
	extra, err := audit(checkout, s.edited)
	// A function with a missed seam is named already.
	s.extra = slices.DeleteFunc(extra, func(p place) bool {
		return slices.ContainsFunc(s.missed, func(m place) bool { return m.file == p.file && m.function == p.function })
	})
	return s, err
}

// port returns nil if the seam is missed.
func (s *survey) port(checkout fs.FS, seam seam, fission string) ([]byte, error) {
	file, err := parseLatest(checkout, s.edited, seam.file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	if file = seam.port(file); file == nil {
		return nil, nil
	}
	for _, imported := range gluePackages {
		if !strings.Contains(string(seam.code()), path.Base(imported)+".") {
			continue
		}
		if file, err = file.addImport(fission, imported); err != nil {
			return nil, err
		}
	}
	return file.text, nil
}

// parseLatest prefers a file's edited text to the checkout's.
func parseLatest(checkout fs.FS, edited map[string][]byte, name string) (*source, error) {
	if text, isEdited := edited[name]; isEdited {
		return parse(name, text)
	}
	text, err := fs.ReadFile(checkout, name)
	if err != nil {
		return nil, err
	}
	return parse(name, text)
}

func (s *survey) fits() bool { return len(s.missed)+len(s.extra) == 0 }

// listing has a line for each seam.
func (s *survey) listing() string {
	var out strings.Builder
	for i, places := range [][]place{s.found, s.missed, s.extra} {
		for _, p := range places {
			fmt.Fprintf(&out, "%-7s%s\n", []string{"found", "missed", "extra"}[i], p)
		}
	}
	return out.String()
}

// refusal is short, however much differs.
func (s *survey) refusal() error {
	var out strings.Builder
	fmt.Fprintf(&out, "this is not Fission %s as released.\n", supported())
	fmt.Fprintf(&out, "Found %d of the %d seams of v1.%d, in %s.\n", len(s.found), len(s.found)+len(s.missed), s.minor, folders(s.found))
	describe := func(heading string, places []place) {
		switch {
		case len(places) == 0:
		case len(s.missed)+len(s.extra) > fewProblems:
			fmt.Fprintf(&out, heading+", in %s.\n", len(places), folders(places))
		default:
			fmt.Fprintf(&out, heading+":\n", len(places))
			for _, p := range places {
				fmt.Fprintf(&out, "  %s\n", p)
			}
		}
	}
	describe("Missed %d", s.missed)
	describe("Has no seam for %d more", s.extra)
	out.WriteString(`Next: for a newer Fission, get a newer nswatch. For changes of your own, list every
seam with --seams, and follow "A tree that differs" in docs/porting.md of nswatch`)
	return errors.New(out.String())
}

// folders names the part of Fission that each place is in, such as router.
func folders(places []place) string {
	var names []string
	for _, p := range places {
		names = append(names, strings.Split(p.file, "/")[1])
	}
	if slices.Sort(names); len(names) == 0 {
		return "no folder"
	}
	return strings.Join(slices.Compact(names), ", ")
}
