// Package restconfig writes a client-go configuration as a kubeconfig, which the core can read.
package restconfig

import (
	"encoding/json"
	"fmt"
	"net/http"
	"path/filepath"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"nswatch"
)

type fields = map[string]any

// Kubeconfig carries over the server, TLS, credentials, impersonation and proxy.
// Files stay files, so a rotated token or certificate is picked up.
//
// Fields that only tune client-go (QPS, Timeout, UserAgent, content types) are
// ignored. One that holds Go code in the request's path is an error that names it.
func Kubeconfig(config *rest.Config) ([]byte, error) {
	for _, field := range []struct {
		name string
		set  bool
	}{
		{"Transport", config.Transport != nil},
		{"WrapTransport", config.WrapTransport != nil},
		{"Dial", config.Dial != nil},
		{"AuthProvider", config.AuthProvider != nil},
	} {
		if field.set {
			return nil, refuse(field.name, "it runs Go code, which the core cannot; pass a rest.CopyConfig with it set to nil, or a kubeconfig")
		}
	}
	if config.Host == "" {
		return nil, refuse("Host", "it is empty; set it to the API server's URL")
	}
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, refuse("Host", err.Error())
	}

	cluster := fields{
		"server":                   server.String(),
		"tls-server-name":          config.ServerName,
		"insecure-skip-tls-verify": config.Insecure,
	}
	if server.Scheme == "http" {
		// client-go sends a rest.Config's credentials without TLS, though not a kubeconfig's.
		addExtension(cluster, "nswatch.fission.io/credentials-over-http", true)
	}
	setFileOrData(cluster, "certificate-authority", config.CAFile, config.CAData)
	if config.Proxy != nil {
		proxy, err := config.Proxy(&http.Request{Method: http.MethodGet, URL: server, Header: http.Header{}})
		if err != nil {
			return nil, refuse("Proxy", err.Error())
		}
		if proxy != nil {
			cluster["proxy-url"] = proxy.String()
		} else if fromEnv, _ := http.ProxyFromEnvironment(&http.Request{URL: server}); fromEnv != nil {
			return nil, refuse("Proxy", "it overrides the environment's proxy with none; add the server to NO_PROXY")
		}
	}
	user, err := userOf(config, cluster)
	if err != nil {
		return nil, err
	}
	return json.Marshal(fields{
		"current-context": "host",
		"contexts":        []fields{{"name": "host", "context": fields{"cluster": "host", "user": "host"}}},
		"clusters":        []fields{{"name": "host", "cluster": cluster}},
		"users":           []fields{{"name": "host", "user": user}},
	})
}

func userOf(config *rest.Config, cluster fields) (fields, error) {
	user := fields{
		"token":         config.BearerToken,
		"tokenFile":     absolute(config.BearerTokenFile),
		"username":      config.Username,
		"password":      config.Password,
		"as":            config.Impersonate.UserName,
		"as-uid":        config.Impersonate.UID,
		"as-groups":     config.Impersonate.Groups,
		"as-user-extra": config.Impersonate.Extra,
	}
	setFileOrData(user, "client-certificate", config.CertFile, config.CertData)
	setFileOrData(user, "client-key", config.KeyFile, config.KeyData)
	exec := config.ExecProvider
	if exec == nil {
		return user, nil
	}
	plugin := fields{
		"apiVersion":         exec.APIVersion,
		"command":            exec.Command,
		"args":               exec.Args,
		"env":                exec.Env,
		"installHint":        exec.InstallHint,
		"provideClusterInfo": exec.ProvideClusterInfo,
	}
	if exec.StdinUnavailable {
		plugin["interactiveMode"] = "Never"
	} else if exec.InteractiveMode != "" {
		plugin["interactiveMode"] = exec.InteractiveMode
	}
	user["exec"] = plugin
	if exec.Config != nil {
		unknown, isRaw := exec.Config.(*runtime.Unknown)
		if !isRaw || !json.Valid(unknown.Raw) {
			return nil, refuse("ExecProvider.Config", "it is not raw JSON; pass a kubeconfig")
		}
		addExtension(cluster, "client.authentication.k8s.io/exec", json.RawMessage(unknown.Raw))
	}
	return user, nil
}

func addExtension(cluster fields, name string, value any) {
	earlier, _ := cluster["extensions"].([]fields)
	cluster["extensions"] = append(earlier, fields{"name": name, "extension": value})
}

// setFileOrData prefers the data, as client-go does.
func setFileOrData(into fields, key, file string, data []byte) {
	if len(data) > 0 {
		into[key+"-data"] = data
	} else {
		into[key] = absolute(file)
	}
}

// absolute keeps a file found after the host changes directory.
func absolute(path string) string {
	if whole, err := filepath.Abs(path); err == nil && path != "" {
		return whole
	}
	return path
}

func refuse(field, cause string) error {
	return fmt.Errorf("%w: cannot carry over rest.Config.%s: %s", nswatch.ErrConfig, field, cause)
}
