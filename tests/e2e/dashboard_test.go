//go:build linux

package e2e

import (
	"encoding/json"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"nswatch-tests/internal/cluster"
	"nswatch-tests/internal/testutil"
)

func init() { addStep(withEverythingOn, "AtAGlance", (*world).atAGlance) }

func (w *world) atAGlance(t *testing.T) {
	const tenant, idle = "glanced", "glanced-idle"
	w.tenants(t, idle)
	w.servedTenant(t, tenant)
	testutil.Check(t, errors.Join(w.createHello(idle), call(tenant+"/hello").want(http.StatusOK), get(routerURL+"/"+tenant+"/hello").want(http.StatusUnauthorized),
		w.createRoute(tenant, "lost", "relativeurl: /$NS/lost, functionref: {type: name, name: missing}")))
	testutil.Must(w.storageFrom(t, tenant).Upload(largeCode))(t)
	w.awaitRouteWarning(t, tenant, "lost", "FunctionNotFound")

	t.Run("Status", func(t *testing.T) {
		var got struct {
			Served, Parked                                  bool
			Pods, StorageBytes, RecentCalls, RecentRefusals int
			Quota                                           []struct{ Resource, Used, Hard string }
			Warnings                                        map[string]string
		}
		result := w.Nswatch("status", tenant, "--output", "json")
		testutil.Check(t, errors.Join(result.Want(0), json.Unmarshal([]byte(result.Stdout), &got)))
		testutil.Check(t, unless(got.Served && !got.Parked && got.Pods == 2 && got.StorageBytes >= len(largeCode) && got.RecentCalls >= 2 && got.RecentRefusals >= 1 &&
			len(got.Quota) > 0 && strings.Contains(got.Warnings["HTTPTrigger lost"], "missing"), "it shows %s", result.Stdout))
		list := w.Nswatch("status").Stdout
		testutil.Check(t, unless(regexp.MustCompile(`(?m)^glanced +yes +yes +- +2 +\d+\.\dKi +\d+ +\d+$`).MatchString(list) &&
			regexp.MustCompile(`(?m)^glanced-idle +yes +yes +- +0 +0 +0 +0 +parked$`).MatchString(list), "the list is:\n%s", list))
	})
	t.Run("TheDashboardAsksOnlyForWhatTheRolesServe", func(t *testing.T) {
		var dashboard struct {
			Panels []struct{ Targets []struct{ Expr string } }
		}
		testutil.Check(t, json.Unmarshal(testutil.Must(os.ReadFile(filepath.Join(cluster.Chart(), "dashboard.json")))(t), &dashboard))
		served, checked := "", 0
		for _, name := range []string{"router", "executor", "storagesvc"} {
			served += get(w.role(t, name).statusURL("/metrics")).body
		}
		for _, panel := range dashboard.Panels {
			for _, use := range regexp.MustCompile(`(?:by \(([^)]*)\) )?\((?:rate\()?(nswatch_\w+)\{tenant=`).FindAllStringSubmatch(panel.Targets[0].Expr, -1) {
				sample := regexp.MustCompile(`(?m)^` + use[2] + `\{.*tenant="glanced.*`).FindString(served)
				for label := range strings.SplitSeq(use[1], ", ") {
					testutil.Check(t, unless(sample != "" && strings.Contains(sample, label+"="), "no role serves %s with the label %q", use[2], label))
				}
				checked++
			}
		}
		testutil.Check(t, unless(checked == strings.Count(string(marshal(t, dashboard)), "nswatch_"), "only %d uses of a metric were checked", checked))
	})
}
