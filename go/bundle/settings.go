package bundle

import (
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"

	"nswatch"
	"nswatch/informers"
	"nswatch/internal/host"
)

const statusOff = "off"

// settings come from the environment, as all of Fission's do.
type settings struct {
	selector    string
	removal     nswatch.NamespaceRemovalStrategy
	mode        informers.Mode
	provision   bool
	waitForRole bool
	statusAddr  string
}

func readSettings() (settings, error) {
	var problems []error
	choice := func(variable string, allowed ...string) string {
		value := strings.TrimSpace(os.Getenv(variable))
		for _, option := range allowed {
			if value == "" || value == option {
				return option
			}
		}
		problems = append(problems, fmt.Errorf("%s is %q: set it to one of %s", variable, value, strings.Join(allowed, ", ")))
		return ""
	}
	enabled := func(variable string) bool {
		value := strings.TrimSpace(os.Getenv(variable))
		on, err := strconv.ParseBool(value)
		if err != nil && value != "" {
			problems = append(problems, fmt.Errorf("%s is %q: set it to true or false", variable, value))
		}
		return on || value == ""
	}
	s := settings{
		selector: os.Getenv("NSWATCH_SELECTOR"),
		removal: nswatch.NamespaceRemovalStrategy(choice("NSWATCH_REMOVAL_STRATEGY", string(nswatch.NamespaceRemovalStrategyChart),
			string(nswatch.NamespaceRemovalStrategyDispatchRemove), string(nswatch.NamespaceRemovalStrategyTrackOnly))),
		mode:        informers.Auto,
		provision:   enabled("NSWATCH_PROVISION"),
		waitForRole: enabled("NSWATCH_WAIT_FOR_ROLE"),
		statusAddr:  strings.TrimSpace(os.Getenv("NSWATCH_STATUS_ADDR")),
	}
	// "cluster" falls back too, since static namespaces must not depend on our chart.
	if choice("NSWATCH_INFORMER_MODE", "auto", "cluster", "namespaced") == "namespaced" {
		s.mode = informers.Namespaced
	}
	if mode := os.Getenv("FISSION_TENANCY_MODE"); strings.EqualFold(mode, "dynamic") || strings.EqualFold(mode, "cluster") {
		problems = append(problems, fmt.Errorf("this Fission has tenancy.mode=%s, whose controller would compete with nswatch for the tenants: "+
			"set tenancy.mode=static in Fission's chart, or run a bundle that is not ported", mode))
	}
	if s.statusAddr == "" {
		s.statusAddr = ":8079"
	}
	if _, _, err := net.SplitHostPort(s.statusAddr); err != nil && s.statusAddr != statusOff {
		problems = append(problems, fmt.Errorf("NSWATCH_STATUS_ADDR is %q: set it to [host]:port, or to off", s.statusAddr))
	}
	return s, errors.Join(problems...)
}

func (s settings) managerOptions(config Config) nswatch.Options {
	options := nswatch.Options{
		RESTConfig:      config.RESTConfig,
		Role:            config.Role,
		HostVersion:     config.Version,
		Selector:        s.selector,
		RemovalStrategy: s.removal,
		Provision:       s.provision && config.Role == nswatch.RoleExecutor,
		Component:       "fission-" + string(config.Role),
		Logger:          config.Logger,
		OnPanic:         host.ExitOnPanic(config.Logger),
	}
	// The storage service needs no rights in tenants.
	if s.waitForRole && config.Role != nswatch.RoleStoragesvc {
		options.WaitForRole = config.Role
	}
	return options
}
