package agent

import (
	"strconv"
	"syscall"
	"testing"
	"time"

	"stowage.dev/stowage/internal/valkey/server"
	"stowage.dev/stowage/test/must"
)

func TestWatchdog(t *testing.T) {
	const never = time.Hour
	still := func(int) work { return work{cpuTime: "1"} }
	for name, c := range map[string]struct {
		answers bool
		work    func(look int) work
		pace    time.Duration
		want    time.Duration
	}{
		"answers":                {true, still, time.Second, never},
		"does nothing":           {false, still, time.Second, idleTimeout},
		"waits for its copy":     {false, still, time.Second, busyTimeout},
		"computes":               {false, func(look int) work { return work{cpuTime: strconv.Itoa(look)} }, time.Second, busyTimeout},
		"waits for its disk":     {false, func(int) work { return work{cpuTime: "1", onDisk: true} }, time.Second, busyTimeout},
		"cannot be looked into":  {false, func(int) work { return work{} }, time.Second, busyTimeout},
		"is paused with its pod": {false, still, 15 * time.Minute, never},
	} {
		var dog watchdog
		dog.hung(observation{at: noon, answered: true, facts: &server.Facts{Syncing: name == "waits for its copy"}}, c.work(0))
		after := c.pace
		for look := 1; after < never && !dog.hung(observation{at: noon.Add(after), answered: c.answers}, c.work(look)); look++ {
			after += c.pace
		}
		if after != c.want {
			t.Errorf("A server that %s is killed after %s, want %s.", name, after, c.want)
		}
	}
}

func TestABusyServerAnswersAndAStoppedOneDoesNoWork(t *testing.T) {
	forEachServer(t, func(p *pod) {
		p.files.config["busy-reply-threshold"] = "1"
		p.start()
		before := workOf(p.process.Pid)
		go func() { _, _ = p.ask("default", defaultPassword, "EVAL", "while true do end", "0") }()
		p.awaitObservation("the script to run", func(s observation) bool { return s.facts == nil && s.answered && workOf(p.process.Pid) != before })

		must.Succeed(p.t, p.process.Signal(syscall.SIGSTOP))
		p.awaitObservation("no answer", func(s observation) bool { return !s.answered })
		before, p.monitor.last.at = workOf(p.process.Pid), time.Time{}
		if p.monitor.check(p.t.Context()).answered || workOf(p.process.Pid) != before || before.cpuTime == "" {
			p.t.Errorf("On a new connection it answers, or its work goes from %+v to %+v.", before, workOf(p.process.Pid))
		}
	})
}

func TestAFullServerIsNotSilent(t *testing.T) {
	forEachServer(t, func(p *pod) {
		p.start()
		p.files.config["maxclients"] = "1"
		p.remount()
		p.awaitFacts("it to be full", func(f *server.Facts) bool { return f.Full })
		conn := p.monitor.conn
		defer conn.Close()
		p.monitor.conn, p.monitor.last.at = nil, time.Time{}
		if seen := p.monitor.check(p.t.Context()); !seen.answered || seen.facts != nil {
			p.t.Errorf("Got %+v.", seen)
		}
	})
}
