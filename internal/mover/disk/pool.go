package disk

import (
	"context"
	"sync"
)

// Workers mostly wait for a disk, so their number does not follow that of the processors.
const Workers = 16

// Pool runs tasks that may start further tasks.
type Pool struct {
	tasks chan func()
	busy  sync.WaitGroup
}

func NewPool() *Pool {
	p := &Pool{tasks: make(chan func(), Workers)}
	for range Workers {
		go func() {
			for task := range p.tasks {
				task()
				p.busy.Done()
			}
		}()
	}
	return p
}

// Run queues a task. When the queue is full it runs the task itself, which bounds memory and cannot deadlock.
func (p *Pool) Run(task func()) {
	p.busy.Add(1)
	select {
	case p.tasks <- task:
	default:
		task()
		p.busy.Done()
	}
}

func (p *Pool) Wait() { p.busy.Wait() }

func (p *Pool) Close() {
	p.Wait()
	close(p.tasks)
}

// UnlessDone stops waiting for a system call that cannot be interrupted.
func UnlessDone(ctx context.Context, call func() error) error {
	result := make(chan error, 1)
	go func() { result <- call() }()
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}
