package executor

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// failureStands is long enough for the Service that a failure left to be deleted.
const failureStands = time.Second

type functionVersion struct {
	uid        types.UID
	generation int64
}

// Deploy hands a function to its executor type, from v1.25, unless that has just failed. Fission
// deletes the Service after a failure, and takes its own deletion for a reason to try again at
// once. Repeating the error instead leaves the next try to the work queue, which backs off.
func (e *Executor) Deploy(function metav1.Object, deploy func() error) error {
	version := functionVersion{function.GetUID(), function.GetGeneration()}
	if err, hasFailed := e.failures.Get(version); hasFailed {
		return err.(error)
	}
	err := deploy()
	if err != nil {
		e.failures.Set(version, err, failureStands)
	}
	return err
}
