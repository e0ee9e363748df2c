package bundle

import (
	"context"
	"errors"
	"fmt"

	"nswatch"
)

// StartStorage is Start for the storage service, which needs no rights in tenants
// and does not wait for the cluster. The caller must put package archives in place.
func StartStorage(ctx context.Context, config Config) (nswatch.ArchiveJudge, error) {
	settings, err := readSettings()
	if err != nil {
		return nil, err
	}
	options := settings.managerOptions(config)
	options.WaitForRole = ""
	manager, err := config.Open(options)
	if err != nil {
		return nil, fmt.Errorf("watch namespaces: %w", err)
	}
	// Close fails only on a manager that is closed already.
	context.AfterFunc(ctx, func() { _ = manager.Close() })
	judge, ok := manager.(interface {
		nswatch.ArchiveJudge
		nswatch.FeatureAnnouncer
	})
	if !ok {
		return nil, errors.New("this manager cannot judge requests for archives: open one of package native")
	}
	return judge, judge.AnnounceFeature(nswatch.FeatureArchives)
}

func (r *Runtime) announceKeys() error {
	signer, ok := r.manager.(interface {
		nswatch.PodKeys
		nswatch.FeatureAnnouncer
	})
	callsPods := r.config.Role == nswatch.RoleExecutor || r.config.Role == nswatch.RoleBuildermgr
	if !ok || !callsPods || !r.config.SignsForTenants {
		return nil
	}
	return signer.AnnounceFeature(nswatch.FeatureKeys)
}

// PodKey returns what to sign with, in place of the master, for a pod in a namespace.
// If that is unknown the request goes unsigned, which only a pod with no key admits.
func (r *Runtime) PodKey(ctx context.Context, namespace string, master []byte) []byte {
	keys, ok := r.manager.(nswatch.PodKeys)
	if !ok {
		return master
	}
	key, err := keys.PodKey(ctx, namespace, master)
	if err != nil {
		r.config.Logger.Warn("cannot tell which key a tenant's pods have", "namespace", namespace, "error", err)
	}
	return key
}
