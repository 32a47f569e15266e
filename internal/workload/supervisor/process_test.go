package supervisor

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"stowage.dev/stowage/test/must"
)

func TestMain(m *testing.M) {
	// The first process of a container inherits orphans.
	must.Do(unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))
	if os.Getenv("PLAY_AN_AGENT") != "" {
		must.Do(must.Get(Start(shell("echo $$; exec sleep 100"), os.Stdout, func(string) {})).Wait())
		return
	}
	m.Run()
}

func shell(script string) *exec.Cmd { return exec.Command("sh", "-c", script) }

// started returns once a script has printed its first line.
func started(t *testing.T, script string) (*Process, string) {
	lines := make(chan string, 1)
	p := must.Get(Start(shell(script), io.Discard, func(line string) { lines <- line }))
	t.Cleanup(p.Kill)
	return p, <-lines
}

func TestTheLogIsRelayedWholeAndWatchedByLine(t *testing.T) {
	long := strings.Repeat("a", 3*longestLine)
	var log, apart bytes.Buffer
	var lines []string
	command := shell("echo ' first'; echo apart >&2; echo " + long + "; printf last; exit 3")
	command.Stderr = &apart
	err := must.Get(Start(command, &log, func(line string) { lines = append(lines, line) })).Wait()
	if fmt.Sprint(err) != "exit status 3" || log.String() != " first\n"+long+"\nlast" || apart.String() != "apart\n" {
		t.Errorf("It ends with %v, and has logged %d bytes and %q.", err, log.Len(), apart.String())
	}
	if !slices.Equal(lines, []string{"first", long[:longestLine], "last"}) {
		t.Errorf("The lines are %.10q.", lines)
	}
}

func TestAMissingProgramIsAnError(t *testing.T) {
	if _, err := Start(exec.Command(t.TempDir()+"/absent"), io.Discard, nil); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("Got %v.", err)
	}
}

func TestNoChildIsLeftEvenAsAZombie(t *testing.T) {
	p, child := started(t, "sleep 100 & echo $!")
	must.Succeed(t, p.Wait())
	if _, err := os.Stat("/proc/" + child); err == nil {
		t.Error("It is still there.")
	}
}

func TestAChildThatLeftTheGroupDoesNotHideTheEnd(t *testing.T) {
	t.Parallel()
	p, line := started(t, "setsid sh -c 'echo $$; exec sleep 1000' & wait")
	defer func() { must.Succeed(t, syscall.Kill(must.Get(strconv.Atoi(line)), syscall.SIGKILL)) }()
	p.Terminate()
	must.Become(t, "the end", p.HasEnded)
}

func TestAServerThatRefusesToStopRunsUntilItIsKilled(t *testing.T) {
	willing, _ := started(t, "echo; exec sleep 100")
	deaf, _ := started(t, "trap '' TERM; echo; exec sleep 100")
	willing.Terminate()
	deaf.Terminate()
	if !willing.EndsWithin(time.Hour) || deaf.EndsWithin(time.Millisecond) {
		t.Error("The wrong one has ended.")
	}
	deaf.Kill()
	if got := fmt.Sprint(willing.Wait(), ", ", deaf.Wait()); got != "signal: terminated, signal: killed" {
		t.Errorf("Got %s.", got)
	}
}

func TestTheServerDiesWithItsAgent(t *testing.T) {
	agent := exec.Command(must.Get(os.Executable()))
	agent.Env = append(os.Environ(), "PLAY_AN_AGENT=1")
	log := bufio.NewReader(must.Get(agent.StdoutPipe()))
	must.Succeed(t, agent.Start())
	server := must.Get(strconv.Atoi(strings.TrimSpace(must.Get(log.ReadString('\n')))))
	must.Succeed(t, agent.Process.Kill())
	_ = agent.Wait() // It was killed.
	var status syscall.WaitStatus
	if must.Get(syscall.Wait4(server, &status, 0, nil)); status.Signal() != syscall.SIGKILL {
		t.Errorf("It ends with %#x.", status)
	}
}
