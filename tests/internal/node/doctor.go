package node

import (
	"encoding/json"
	"fmt"
	"strings"
)

// Finding is one entry of `nswatch doctor --output json`.
type Finding struct{ Check, Namespace, Message, Fix string }

// Diagnose requires that the doctor exits 1 with a finding of this check, which
// has a fix, and whose message holds all these texts.
func (n Node) Diagnose(check string, texts ...string) (Finding, error) {
	result := n.Nswatch("doctor", "--output", "json")
	if err := result.Want(1); err != nil {
		return Finding{}, err
	}
	var report struct{ Findings []Finding }
	if err := json.Unmarshal([]byte(result.Stdout), &report); err != nil {
		return Finding{}, fmt.Errorf("the doctor's output: %w\n%s", err, result.Stderr)
	}
	for _, finding := range report.Findings {
		matches := finding.Check == check && finding.Fix != ""
		for _, text := range texts {
			matches = matches && strings.Contains(finding.Message, text)
		}
		if matches {
			return finding, nil
		}
	}
	return Finding{}, fmt.Errorf("the doctor has no finding %s with %q:\n%s", check, texts, result.Stdout)
}
