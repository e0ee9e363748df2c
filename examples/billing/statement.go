package main

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"text/tabwriter"
	"time"

	"nswatch"
)

const gibibyte = 1 << 30

// row is one line of a statement. A later tenant of the same name has another subject.
type row struct{ subject, plan, item string }

type amounts struct {
	calls                                             uint64
	callMs, podSeconds, cpuSeconds, memory, buildTime float64
	// stored has the most bytes that were held in each hour.
	stored map[time.Time]uint64
}

func (a *amounts) add(event nswatch.BillingEvent) {
	d := event.Data
	a.calls, a.callMs, a.buildTime = a.calls+d.Calls, a.callMs+d.DurationMs, a.buildTime+d.BuildSeconds
	a.podSeconds, a.cpuSeconds, a.memory = a.podSeconds+d.PodSeconds, a.cpuSeconds+d.CPUSeconds, a.memory+d.MemoryByteSeconds
	hour := event.Time.Truncate(time.Hour)
	a.stored[hour] = max(a.stored[hour], d.StorageBytes)
}

// printStatement takes a tenant's name or subject, and a month such as 2026-01, which is in UTC.
func printStatement(out io.Writer, ledger io.Reader, tenant, month string) error {
	if _, err := time.Parse("2006-01", month); err != nil {
		return fmt.Errorf("the month %q is not one such as 2026-01", month)
	}
	rows := map[row]*amounts{}
	for lines := bufio.NewReader(ledger); ; {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) { // The receiver may be writing this line.
			break
		}
		event, unparsed := parse(line)
		if err := cmp.Or(err, unparsed); err != nil {
			return err
		}
		isBilled := event.Type == nswatch.BillingUsage || event.Type == nswatch.BillingResources
		if isBilled && (event.Data.Tenant == tenant || event.Subject == tenant) && event.Time.UTC().Format("2006-01") == month {
			key := rowOf(event)
			if rows[key] == nil {
				rows[key] = &amounts{stored: map[time.Time]uint64{}}
			}
			rows[key].add(event)
		}
	}
	if len(rows) == 0 {
		return fmt.Errorf("the ledger has nothing of %q in %s", tenant, month)
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	// A table holds its lines until the flush, which reports any error.
	_, _ = fmt.Fprintln(table, "SUBJECT\tPLAN\tITEM\tCALLS\tCALL s\tPOD s\tCPU s\tMEMORY GiB·s\tBUILD s\tSTORAGE GiB·h")
	for _, key := range slices.SortedFunc(maps.Keys(rows), func(a, b row) int {
		return cmp.Or(cmp.Compare(a.subject, b.subject), cmp.Compare(a.plan, b.plan), cmp.Compare(a.item, b.item))
	}) {
		a, byteHours := rows[key], 0.0
		for _, bytes := range a.stored {
			byteHours += float64(bytes)
		}
		_, _ = fmt.Fprintf(table, "%s\t%s\t%s\t%d\t%.1f\t%.0f\t%.1f\t%.1f\t%.0f\t%.3f\n", key.subject, cmp.Or(key.plan, "-"), key.item,
			a.calls, a.callMs/1000, a.podSeconds, a.cpuSeconds, a.memory/gibibyte, a.buildTime, byteHours/gibibyte)
	}
	return table.Flush()
}

func rowOf(event nswatch.BillingEvent) row {
	switch d := event.Data; {
	case d.Function != "":
		return row{event.Subject, d.Plan, d.Tenant + "/function/" + d.Function}
	case d.Environment != "":
		return row{event.Subject, d.Plan, d.Tenant + "/environment/" + d.Environment}
	case d.Kind == "storage": // Under one plan, or an hour with two would count twice.
		return row{event.Subject, "", d.Tenant + "/storage"}
	default:
		return row{event.Subject, d.Plan, d.Tenant + "/" + d.Kind}
	}
}
