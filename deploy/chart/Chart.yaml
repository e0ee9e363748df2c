apiVersion: v2
name: nswatch
description: Rights and admission policies that let Fission serve every namespace labelled fission.io/managed=true
type: application
version: 0.3.0
keywords: [fission, multi-tenancy, rbac]
