package informers_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"

	"nswatch/informers"
)

const histories = 150

func TestRandomHistoriesLoseNoEvent(t *testing.T) {
	inEveryMode(t, func(t *testing.T, mode informers.Mode) {
		for seed := range uint64(histories) {
			checkHistory(t, mode, seed, false)
		}
	})
}

func TestRandomHistoriesWithRelistsStayInOrder(t *testing.T) {
	inEveryMode(t, func(t *testing.T, mode informers.Mode) {
		for seed := range uint64(histories) {
			checkHistory(t, mode, seed, true)
		}
	})
}

func checkHistory(t *testing.T, mode informers.Mode, seed uint64, relists bool) {
	random := rand.New(rand.NewPCG(seed, 0))
	s, scope := newServer(), informers.Namespaces("n0")
	w := follow(t, s, scope, mode)
	defer w.stop()

	for range 120 {
		namespace := fmt.Sprint("n", random.IntN(4))
		key := fmt.Sprint(namespace, "/", random.IntN(3))
		switch step := random.IntN(20); {
		case step < 8:
			s.put(key)
		case step < 10:
			s.delete(key)
		case step < 13:
			scope.Add(namespace)
		case step < 14:
			scope.Remove(namespace)
		case step < 15:
			s.lag()
		case step < 16:
			s.catchUp()
		case step < 17:
			s.do(func() { s.listTakes, s.staleBy = time.Duration(random.IntN(30))*time.Millisecond, random.IntN(20) })
		case step < 18:
			s.do(func() { s.forbidden[namespace] = random.IntN(3) == 0 && relists })
		case step < 19 && relists:
			s.expire()
		case relists:
			s.do(func() { s.down = random.IntN(3) == 0 })
		}
		if random.IntN(3) > 0 {
			time.Sleep(time.Duration(random.IntN(20)) * time.Millisecond)
			synctest.Wait()
		}
	}
	s.do(func() { s.lagTo, s.down, s.forbidden = -1, false, nil })
	settle()

	shown, err := replay(w.take(), !relists)
	if err != nil {
		t.Fatalf("seed %d: %v", seed, err)
	}
	want := s.at(len(s.log))
	maps.DeleteFunc(want, func(_ string, o *corev1.ConfigMap) bool { return !scope.Has(o.Namespace) })
	if !maps.EqualFunc(shown, want, func(a, b *corev1.ConfigMap) bool { return a.ResourceVersion == b.ResourceVersion }) {
		t.Fatalf("seed %d: the handler ended with\n%v\nwant\n%v", seed, shown, want)
	}
	if stored := len(w.informer.GetStore().List()); stored != len(want) {
		t.Fatalf("seed %d: the store has %d objects, want %d", seed, stored, len(want))
	}
}

// replay checks that each object is added, updated forwards, then deleted. Only
// a relist may skip a generation.
func replay(events []seen, gapless bool) (map[string]*corev1.ConfigMap, error) {
	shown := map[string]*corev1.ConfigMap{}
	for _, event := range events {
		key := keyOf(event.object)
		old := shown[key]
		if (old == nil) != (event.verb == "add") {
			return nil, fmt.Errorf("%s of %s, when the handler had %v", event.verb, key, old)
		}
		if old != nil {
			step := event.object.Generation - old.Generation
			if event.verb == "delete" {
				step++
			}
			if old.UID != event.object.UID || step < 1 || (gapless && step != 1) {
				return nil, fmt.Errorf("%s of %s went from %s@%d to %s@%d", event.verb, key,
					old.UID, old.Generation, event.object.UID, event.object.Generation)
			}
		}
		if shown[key] = event.object; event.verb == "delete" {
			delete(shown, key)
		}
	}
	return shown, nil
}
