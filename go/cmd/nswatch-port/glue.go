package main

import (
	"bytes"
	"embed"
	"fmt"
	"io/fs"
	"path"
	"strconv"
	"strings"
)

//go:embed glue/*.in
var templates embed.FS

// glueFor returns the files that a release gets, in a checkout of the module fission.
func glueFor(minor int, fission string) (map[string][]byte, error) {
	files, filler := map[string][]byte{}, strings.NewReplacer(`"FISSION/`, `"`+fission+"/", "RELEASE", strconv.Itoa(minor))
	for name, template := range partsFor(minor).glue {
		content, err := templates.ReadFile(template)
		if err != nil {
			return nil, err
		}
		files[name] = []byte(filler.Replace(string(content)))
	}
	return files, nil
}

// addGlue also deletes the files that only an earlier port has.
func addGlue(checkout fs.FS, minor int, fission string, wanted map[string][]byte) error {
	earlier, err := generatedGlue(checkout)
	if err != nil {
		return err
	}
	for _, file := range earlier {
		wanted[file.name] = nil
	}
	files, err := glueFor(minor, fission)
	for name, content := range files {
		if old, err := fs.ReadFile(checkout, name); err == nil && !bytes.HasPrefix(old, []byte(generated)) {
			return fmt.Errorf("%s exists, and nswatch-port did not write it: move it away", name)
		}
		wanted[name] = content
	}
	return err
}

// generatedGlue returns the glue that the checkout has, whichever release of nswatch wrote it.
func generatedGlue(checkout fs.FS) (found []*source, _ error) {
	for _, root := range []string{"cmd", "pkg"} {
		err := fs.WalkDir(checkout, root, func(name string, _ fs.DirEntry, err error) error {
			if isOurName, _ := path.Match("nswatch*.go", path.Base(name)); err != nil || !isOurName {
				return err
			}
			text, err := fs.ReadFile(checkout, name)
			if err != nil || !bytes.HasPrefix(text, []byte(generated)) {
				return err
			}
			file, err := parse(name, text)
			found = append(found, file)
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return found, nil
}
