package fair

import "sync"

// Locks has one for each namespace, so that no tenant waits for another's. The zero value is ready for use.
type Locks struct {
	mutex sync.Mutex
	// held has a channel for each lock that is, which closes with its release.
	held map[string]chan struct{}
}

// Lock waits until nobody else has a namespace's.
func (l *Locks) Lock(namespace string) (unlock func()) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	for released := l.held[namespace]; released != nil; released = l.held[namespace] {
		l.mutex.Unlock()
		<-released
		l.mutex.Lock()
	}
	if l.held == nil {
		l.held = map[string]chan struct{}{}
	}
	l.held[namespace] = make(chan struct{})
	return func() {
		l.mutex.Lock()
		defer l.mutex.Unlock()
		close(l.held[namespace])
		delete(l.held, namespace)
	}
}
