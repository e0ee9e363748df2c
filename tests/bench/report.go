package main

import (
	"fmt"
	"math/rand/v2"
	"slices"
)

const rowFormat = "%-60s %11s %11s %20s  %s\n"

type samples []float64

func (s samples) percentile(p int) float64 { return slices.Sorted(slices.Values(s))[len(s)*p/100] }

func (s samples) resample(random *rand.Rand) samples {
	drawn := make(samples, len(s))
	for i := range drawn {
		drawn[i] = s[random.IntN(len(s))]
	}
	return drawn
}

// row prints the ratio of one percentile, with its 95% bootstrap interval. A target of 0 is none.
func row(measure, unit string, ours, peer samples, percentile int, target float64) {
	ratioOf := func(a, b samples) float64 { return a.percentile(percentile) / b.percentile(percentile) }
	random, ratios := rand.New(rand.NewPCG(1, 1)), make(samples, 1000)
	for i := range ratios {
		ratios[i] = ratioOf(ours.resample(random), peer.resample(random))
	}
	slices.Sort(ratios)
	ratio, low, high := ratioOf(ours, peer), ratios[25], ratios[974]

	verdict := ""
	switch {
	case target == 0:
	case ratio <= target:
		verdict = fmt.Sprintf("%.2f met", target)
	case low <= target:
		verdict = fmt.Sprintf("%.2f over, within noise", target)
	default:
		verdict = fmt.Sprintf("%.2f MISSED", target)
	}
	value := func(s samples) string { return fmt.Sprintf("%.2f %s", s.percentile(percentile), unit) }
	interval := fmt.Sprintf("(%.2f-%.2f)", low, high)
	if len(ours) == 1 {
		interval = "(one run)"
	}
	fmt.Printf(rowFormat, measure, value(ours), value(peer), fmt.Sprintf("%.2f %s", ratio, interval), verdict)
}

// limitRow prints a figure whose target is a limit of its own, not a ratio.
func limitRow(measure, unit string, ours, peer, limit float64) {
	value := func(v float64) string { return fmt.Sprintf("%.3g %s", v, unit) }
	verdict := " met"
	if ours > limit {
		verdict = " MISSED"
	}
	fmt.Printf(rowFormat, measure, value(ours), value(peer), "", value(limit)+verdict)
}
