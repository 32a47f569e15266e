package main

import (
	"context"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

func TestTheCollectorsPaceFollowsTheHeap(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(100))
	var pacing sync.WaitGroup
	defer pacing.Wait()
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	defer stop()
	pacing.Go(func() { paceCollector(ctx) })

	for _, step := range []struct{ heapMiB, percent uint64 }{{0, 50}, {40, 25}, {0, 50}} {
		heap := make([]byte, step.heapMiB<<20)
		runtime.GC()
		pace := []metrics.Sample{{Name: "/gc/gogc:percent"}}
		if err := wait.PollUntilContextCancel(ctx, 20*time.Millisecond, true, func(context.Context) (bool, error) {
			metrics.Read(pace)
			return pace[0].Value.Uint64() == step.percent, nil
		}); err != nil {
			t.Fatalf("With %d MiB more heap the pace is %d, and not %d.", step.heapMiB, pace[0].Value.Uint64(), step.percent)
		}
		runtime.KeepAlive(heap)
	}
}
