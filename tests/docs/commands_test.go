package docs_test

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
	"sigs.k8s.io/yaml"

	"nswatch-tests/internal/cluster"
	"nswatch-tests/internal/manual"
	"nswatch-tests/internal/node"
)

// commandsOf returns each command of a script, with the manual's variables filled in.
func commandsOf(script string) (commands [][]string, _ error) {
	file, err := syntax.NewParser().Parse(strings.NewReader(script), "")
	if err != nil {
		return nil, err
	}
	config := &expand.Config{
		Env:      expand.FuncEnviron(func(name string) string { return "value-of-" + strings.ToLower(name) }),
		CmdSubst: func(io.Writer, *syntax.CmdSubst) error { return nil },
	}
	syntax.Walk(file, func(n syntax.Node) bool {
		if call, isCall := n.(*syntax.CallExpr); isCall && len(call.Args) > 0 {
			words, failure := expand.Fields(config, call.Args...)
			commands, err = append(commands, words), errors.Join(err, failure)
		}
		return true
	})
	return commands, err
}

// try runs a program in the checkout, where it can find no cluster.
func try(stdin, program string, args ...string) error {
	command := exec.Command(program, args...)
	command.Dir, command.Stdin = cluster.Root(), strings.NewReader(stdin)
	command.Env = []string{"PATH=" + os.Getenv("PATH"), "KUBECONFIG=/nonexistent"}
	if printed, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, printed)
	}
	return nil
}

// tryTool runs kubectl or Helm in the same way.
func tryTool(stdin, name string, args ...string) error {
	program, err := cluster.Tool(name)
	if err != nil {
		return err
	}
	return try(stdin, program, args...)
}

func renderChart(stdin string, flags ...string) error {
	return tryTool(stdin, "helm", slices.Concat([]string{"template", cluster.Chart(), "--set", "fissionVersion=v1.27",
		"--api-versions", "admissionregistration.k8s.io/v1/ValidatingAdmissionPolicy"}, flags)...)
}

func portCommand() string { return filepath.Join(filepath.Dir(node.Command()), "nswatch-port") }

const installedChart = "value-of-nswatch/share/nswatch/chart"

// checkHelm renders our chart with the command's values.
func checkHelm(args []string) error {
	if err := tryTool("", "helm", append(args, "--help")...); err != nil || !slices.Contains(args, "nswatch") || args[0] == "uninstall" {
		return err
	}
	if !slices.Contains(args, installedChart) && !slices.Contains(args, "deploy/chart") {
		return errors.New("it does not name our chart")
	}
	var values []string
	for i, arg := range args {
		if strings.HasPrefix(arg, "--set") || arg == "--values" {
			values = append(values, arg, strings.Replace(args[i+1], installedChart, cluster.Chart(), 1))
		}
	}
	return renderChart("", values...)
}

// checkCommand has the program itself judge as much as it can without a cluster. tests/install
// runs the first commands of migration.md for real.
func checkCommand(program string, args []string) error {
	switch program {
	case "sudo":
		return checkCommand(args[0], args[1:])
	case "nswatch":
		// It gets as far as the kubeconfig only with valid arguments.
		if err := try("", node.Command(), args...); err != nil && !strings.Contains(err.Error(), "no file that KUBECONFIG names") {
			return err
		}
		return nil
	case "nswatch-port":
		return try("", portCommand(), append(args, "--help")...)
	case "kubectl":
		return tryTool("", program, append(args, "--help")...)
	case "helm":
		return checkHelm(args)
	case "make":
		return try("", "sh", "-c", `make help | grep -q "^$1 " || { echo no such target; exit 1; }`, "-", args[0])
	case "cc", "cd", "cp", "curl", "echo", "export", "fission", "git", "go", "head", "mkdir", "pkg-config", "python3", "rm", "sha256sum", "skopeo", "tar":
		return nil
	}
	_, err := os.Stat(filepath.Join(cluster.Root(), program))
	return err
}

func TestEveryCommandIsAccepted(t *testing.T) {
	eachPage(t, func(t *testing.T, page manual.Page) {
		commands, err := commandsOf(page.Script())
		if err != nil {
			t.Fatal(err)
		}
		for _, words := range commands {
			if err := checkCommand(words[0], words[1:]); err != nil {
				t.Errorf("%s: %v", strings.Join(words, " "), err)
			}
		}
	})
}

func TestEveryBlockOfValuesRenders(t *testing.T) {
	eachPage(t, func(t *testing.T, page manual.Page) {
		for _, block := range page.Blocks {
			// The meters are OpenMeter's own settings.
			if block.Language != "yaml" || strings.HasPrefix(block.Code, "meters:") {
				continue
			}
			err := yaml.UnmarshalStrict([]byte(block.Code), new(rbacv1.Role))
			if err != nil {
				err = renderChart(block.Code, "--values", "-")
			}
			if err != nil {
				t.Errorf("this is neither a Role nor values of our chart: %v\n%s", err, block.Code)
			}
		}
	})
}
