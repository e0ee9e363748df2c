package nswatchtest

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

func (m *Manager) matches(namespace *corev1.Namespace) bool {
	return m.selector.Matches(labels.Set(namespace.Labels))
}

// label changes as few labels as make a namespace match the selector.
func (m *Manager) label(name string) *corev1.Namespace {
	m.t.Helper()
	requirements, _ := m.selector.Requirements()
	namespace := m.edit(name, func(namespace *corev1.Namespace) {
		for _, r := range requirements {
			switch {
			case r.Matches(labels.Set(namespace.Labels)):
			case r.Matches(labels.Set{}):
				delete(namespace.Labels, r.Key())
			default:
				metav1.SetMetaDataLabel(&namespace.ObjectMeta, r.Key(), append(r.Values().List(), "true")[0])
			}
		}
	})
	if !m.matches(namespace) {
		m.t.Fatalf("nswatchtest: found no labels for %s that match the selector %q: correct it, or use Apply", name, m.selector)
	}
	return namespace
}

// unlabel takes off the labels that the selector needs.
func (m *Manager) unlabel(name string) *corev1.Namespace {
	m.t.Helper()
	requirements, _ := m.selector.Requirements()
	namespace := m.edit(name, func(namespace *corev1.Namespace) {
		for _, r := range requirements {
			if !r.Matches(labels.Set{}) {
				delete(namespace.Labels, r.Key())
			}
		}
	})
	if m.matches(namespace) {
		m.t.Fatalf("nswatchtest: the selector %q matches %s without any label: use Apply to give it one that does not match", m.selector, name)
	}
	return namespace
}

// warnIfNothingMatched does not fail the test, which may mean to show just that.
func (m *Manager) warnIfNothingMatched() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.hasMatched && len(m.namespaces) > 0 {
		m.t.Logf("nswatchtest: the selector %q matched none of the namespaces %q, so no label made a tenant",
			m.selector, slices.Sorted(maps.Keys(m.namespaces)))
	}
}
