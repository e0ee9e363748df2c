// Package informers makes client-go informers that follow a changing set of
// namespaces. When a namespace joins, its objects arrive as adds. When it
// leaves, they arrive as deletes of the real objects, never of tombstones.
// Handlers, listers and indexers work as on any other informer.
//
// With controller-runtime it takes one line:
//
//	cache.Options{NewInformer: informers.Follow(manager).NewInformer}
//
// With client-go, use NewSharedInformerFactoryForNamespaces, or New for a
// single resource. A role of Fission's wants FollowServed in place of Follow.
// The package uses no cgo.
package informers
