package native

import "sync"

// lifetime is a WaitGroup that may be entered while it is waited for.
type lifetime struct {
	mu    sync.Mutex
	parts int
	done  chan struct{}
	once  sync.Once
}

func (l *lifetime) enter() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.parts++
}

func (l *lifetime) leave() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.parts--; l.parts == 0 {
		l.once.Do(func() { close(l.done) })
	}
}
