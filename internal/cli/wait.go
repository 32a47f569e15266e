package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/types"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/cli/cluster"
	"stowage.dev/stowage/internal/cli/failure"
	"stowage.dev/stowage/internal/cli/view"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/volume/observe"
)

const (
	// stallPatience lets the operator see a remedy that came just before the command, and that no generation shows.
	stallPatience = 3 * time.Second
	// copyLineInterval paces a copy's progress where it cannot be redrawn.
	copyLineInterval = 10 * time.Second
)

// following says whether a command stays for the work that it has started, and for how long.
type following struct {
	wait    bool
	timeout time.Duration
}

func (f *following) addFlags(command *cobra.Command) {
	command.Flags().BoolVar(&f.wait, "wait", false, "Show the progress until it is done")
	f.addTimeout(command)
}

func (f *following) addTimeout(command *cobra.Command) {
	command.Flags().DurationVar(&f.timeout, "timeout", 0, "Wait, for at most so long, such as 10m")
}

func (a *app) waitCommand() *cobra.Command {
	o := following{wait: true}
	command := &cobra.Command{
		Use:   "wait NAME",
		Short: "Wait until the volumes are as declared",
		Long: `Wait until a policy is Ready for what it and its StatefulSets declare now, and
show the progress. It exits with 3 if the policy is stalled or paused, and with
4 after --timeout. Interrupting it stops only the watching.`,
		Example:           `  helm upgrade db ./chart && kubectl stowage wait db --timeout 10m`,
		Args:              takes(1, 1),
		ValidArgsFunction: a.completion(targetNames),
		RunE: a.run(func(ctx context.Context, args []string) error {
			c, err := a.connect()
			if err != nil {
				return err
			}
			policy, err := c.Policy(ctx, args[0])
			if err != nil {
				return err
			}
			return a.follow(ctx, c, policy, o, untilReady)
		}),
	}
	o.addTimeout(command)
	return command
}

// follow shows a policy's progress until a goal is reached, or cannot be.
func (a *app) follow(ctx context.Context, c cluster.Cluster, policy *v1alpha1.VolumePolicy, f following, wanted goal) error {
	a.warnOfOperator(ctx, c)
	if !f.wait && f.timeout == 0 {
		a.say("Follow it with `kubectl stowage status %s -n %s --watch`.", policy.Name, c.Namespace)
		return nil
	}
	limited := ctx
	if f.timeout > 0 {
		var cancel context.CancelFunc
		limited, cancel = context.WithTimeout(ctx, f.timeout)
		defer cancel()
	}
	w := &waiter{Cluster: c, policy: policy, goal: wanted, live: view.Live{Out: a.Out}, said: map[types.UID]string{}}
	err := cluster.Poll(limited, cluster.PollInterval, w.look)
	if ctx.Err() == nil {
		w.live.Show("", "")
	} else if a.screen().Terminal() {
		fmt.Fprintln(a.Out) // The terminal has echoed ^C.
	}
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return failure.Exit(failure.Interrupted, "Stopped watching. The change goes on; `kubectl stowage pause` stops it.")
	case limited.Err() != nil:
		fmt.Fprint(a.Out, a.screen().Headline(policy.Name, w.policy))
		return failure.Exit(failure.TimedOut, "Timed out after %s. %s", f.timeout, w.whyNotDone())
	default:
		return err
	}
}

type waiter struct {
	cluster.Cluster
	policy *v1alpha1.VolumePolicy
	goal   goal
	live   view.Live

	// said is the last line about each change.
	said         map[types.UID]string
	looked       bool
	lastCopyLine time.Time
	verdict      verdict
	stuckSince   time.Time
}

func (w *waiter) look(ctx context.Context) (bool, error) {
	policy, err := observe.Find[v1alpha1.VolumePolicy](ctx, w, w.Namespace, w.policy.Name)
	if err != nil {
		return false, err
	}
	if policy == nil {
		return false, failure.New("VolumePolicy %s was deleted.", w.policy.Name)
	}
	all, err := w.Changes(ctx)
	if err != nil {
		return false, err
	}
	w.policy = policy
	changes := view.ControlledBy(policy, all)
	w.show(changes)
	if w.verdict, err = w.goal(ctx, w.Cluster, policy, changes); err != nil {
		return false, err
	}
	if w.verdict != stuck || w.stuckSince.IsZero() {
		w.stuckSince = time.Now()
	}
	headline := view.ScreenOf(w.live.Out).Headline(policy.Name, policy)
	switch {
	case w.verdict == reached:
		w.live.Show(headline, "")
		return true, nil
	case w.verdict == stuck && time.Since(w.stuckSince) >= stallPatience:
		w.live.Show(headline, "")
		return false, failure.Exit(failure.Blocked, "")
	default:
		return false, nil
	}
}

func (w *waiter) whyNotDone() string {
	if w.verdict == unseen {
		return "The operator has not seen the latest edit yet."
	}
	return "The change goes on."
}

// show has a line for each new step, and below them a bar for each copy.
func (w *waiter) show(changes []*v1alpha1.VolumeChange) {
	screen := view.ScreenOf(w.live.Out)
	var news, copies string
	for _, change := range changes {
		said := report.Of(change.Status.Conditions)
		history := !w.looked && change.Status.Step.Finished()
		if said.Message != w.said[change.UID] && said.Message != "" && !history {
			news += screen.Step(change)
		}
		w.said[change.UID] = said.Message
		copies += screen.Copy(change)
	}
	if !screen.Terminal() && copies != "" && time.Since(w.lastCopyLine) >= copyLineInterval {
		news, w.lastCopyLine = news+copies, time.Now()
	}
	if copies == "" && w.looked {
		copies = w.standing(screen)
	}
	w.looked = true
	w.live.Show(news, copies)
}

// standing says what is awaited.
func (w *waiter) standing(screen view.Screen) string {
	if w.verdict == unseen {
		return screen.Say(view.Faint, "Waiting for the operator to see the latest edit.", "")
	}
	return screen.Headline(w.policy.Name, w.policy)
}
