.PHONY: demo rbac check-rbac

demo: ## Watch a tenant come and go on a throwaway control plane
	@tools/demo

rbac: ## Render deploy/multitenant/rbac.yaml from the chart
	rendered=$$(tools/render-rbac) && printf '%s\n' "$$rendered" >deploy/multitenant/rbac.yaml

check-rbac: ## Fail if deploy/multitenant/rbac.yaml differs from the chart
	rendered=$$(tools/render-rbac) && printf '%s\n' "$$rendered" | diff -u deploy/multitenant/rbac.yaml - \
		|| { echo "deploy/multitenant/rbac.yaml is not what the chart renders: run 'make rbac'" >&2; exit 1; }
