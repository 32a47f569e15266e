package agent

import (
	"fmt"
	"os"
	"strings"
	"time"
)

const (
	// idleTimeout is twice the node timeout, so that a replica has taken over by then.
	idleTimeout = 30 * time.Second
	// busyTimeout is for a server that computes, or waits for its disk or its primary.
	busyTimeout = 10 * time.Minute
	// longestGap keeps a pause of the whole pod from counting against the server.
	longestGap = 5 * time.Second
)

// watchdog tells a hung server from a busy one. One that loads its data, or runs a script, still answers.
type watchdog struct {
	checked      time.Time
	work         work
	silent, idle time.Duration
	// loading means that it last said that it was loading or being sent a copy, for which it may wait doing nothing.
	loading bool
}

// work is what the kernel says of a server's main thread. It is empty if that is not known.
type work struct {
	cpuTime string
	onDisk  bool
}

// hung takes in one observation.
func (w *watchdog) hung(seen observation, done work) bool {
	gap := min(seen.at.Sub(w.checked), longestGap)
	w.silent, w.idle = w.silent+gap, w.idle+gap
	if seen.answered {
		w.silent, w.loading = 0, seen.facts == nil || seen.facts.Syncing
	}
	if seen.answered || w.loading || done != w.work || done.onDisk || done.cpuTime == "" {
		w.idle = 0
	}
	w.checked, w.work = seen.at, done
	return w.idle >= idleTimeout || w.silent >= busyTimeout
}

func workOf(pid int) work {
	const state, userTime, systemTime = 0, 11, 12
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/stat", pid))
	// The fields follow the program's name, which is in brackets.
	fields := strings.Fields(string(text[strings.LastIndexByte(string(text), ')')+1:]))
	if len(fields) <= systemTime {
		return work{}
	}
	return work{cpuTime: fields[userTime] + " " + fields[systemTime], onDisk: fields[state] == "D"}
}
