package workload

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/test/must"
)

// oneCluster is an API server, or a cache, with at most one workload.
type oneCluster struct {
	client.Client
	cluster *v1alpha1.EtcdCluster
	// statusErr fails a write of the status.
	statusErr error
}

func (s *oneCluster) Get(_ context.Context, key client.ObjectKey, object client.Object, _ ...client.GetOption) error {
	if s.cluster == nil {
		return apierrors.NewNotFound(corev1.Resource("etcdclusters"), key.Name)
	}
	assign(object, s.cluster)
	return nil
}

func (s *oneCluster) Status() client.SubResourceWriter { return statusOf{server: s} }

type statusOf struct {
	client.SubResourceWriter
	server *oneCluster
}

func (s statusOf) Update(_ context.Context, object client.Object, _ ...client.SubResourceUpdateOption) error {
	if s.server.statusErr == nil {
		assign(s.server.cluster, object)
	}
	return s.server.statusErr
}

// outcome is a step that ends with an error, or with none.
type outcome struct{ err error }

func (outcome) String() string { return "step" }

// script is a pass that always decides the same.
type script struct {
	decision Decision[*v1alpha1.EtcdCluster, outcome]
	cluster  *v1alpha1.EtcdCluster
	// taken has, for each step, the generation that it was decided from.
	taken []int64
}

func (*script) Observe(context.Context) error { return nil }
func (*script) Parts() []Part                 { return nil }

func (s *script) Decide() Decision[*v1alpha1.EtcdCluster, outcome] {
	s.decision.Updated = s.cluster.DeepCopy()
	return s.decision
}

func (s *script) Take(_ context.Context, _ Operator, step outcome) error {
	s.taken = append(s.taken, s.cluster.Generation)
	return step.err
}

func (s *script) run(ctx context.Context, cached, live *oneCluster, recorder events.EventRecorder) error {
	_, err := Kind[*v1alpha1.EtcdCluster, struct{}, outcome]{
		Status: func(cluster *v1alpha1.EtcdCluster) (*[]metav1.Condition, *int64) {
			return &cluster.Status.Conditions, &cluster.Status.ObservedGeneration
		},
		Begin: func(_ View, cluster *v1alpha1.EtcdCluster, _ *struct{}) Pass[*v1alpha1.EtcdCluster, outcome] {
			s.cluster = cluster
			return s
		},
	}.Reconciler(Operator{Client: cached, Live: live, Events: recorder}).Reconcile(ctx, ctrl.Request{})
	return err
}

func TestWhatTheStatusSaysOfFailedSteps(t *testing.T) {
	working, stalled := report.Progressing("Working."), report.Stall("Earlier", "Stalled before.")
	retry, stall := outcome{errors.New("timeout")}, outcome{Stall("Unsafe", "It needs you.")}
	gone := outcome{apierrors.NewNotFound(corev1.Resource("pods"), "db-0")}
	late := outcome{apierrors.NewConflict(corev1.Resource("pods"), "db-0", errors.New("changed"))}
	for name, c := range map[string]struct {
		planned *report.Report
		steps   []outcome
		want    string
	}{
		"a retry":                          {working, []outcome{{}, retry}, "timeout"},
		"a stall before an earlier retry":  {working, []outcome{retry, stall}, "It needs you."},
		"a stall though already stalled":   {stalled, []outcome{stall}, "It needs you."},
		"no retry in the place of a stall": {stalled, []outcome{retry}, "Stalled before."},
		"nothing of bad timing":            {working, []outcome{gone, late, {ErrTooEarly}}, "Working."},
	} {
		api, pass := &oneCluster{cluster: &v1alpha1.EtcdCluster{}}, &script{}
		pass.decision.Report, pass.decision.Steps = *c.planned, c.steps
		must.Succeed(t, pass.run(t.Context(), api, api, &events.FakeRecorder{}))
		if said := report.Of(api.cluster.Status.Conditions); !strings.Contains(said.Message, c.want) || len(pass.taken) != len(c.steps) {
			t.Errorf("%s: after %d steps it says %q", name, len(pass.taken), said.Message)
		}
	}
}

func TestAStepFollowsTheWorkloadThatTheAPIServerHas(t *testing.T) {
	for name, c := range map[string]struct {
		live  *v1alpha1.EtcdCluster
		taken []int64
	}{
		"edited":        {&v1alpha1.EtcdCluster{ObjectMeta: metav1.ObjectMeta{Generation: 2}}, []int64{2}},
		"being deleted": {&v1alpha1.EtcdCluster{ObjectMeta: metav1.ObjectMeta{DeletionTimestamp: new(metav1.Now())}}, nil},
		"gone":          {nil, nil},
	} {
		cached, pass := &oneCluster{cluster: &v1alpha1.EtcdCluster{ObjectMeta: metav1.ObjectMeta{Generation: 1}}}, &script{}
		pass.decision.Steps = []outcome{{}}
		must.Succeed(t, pass.run(t.Context(), cached, &oneCluster{cluster: c.live}, &events.FakeRecorder{}))
		if !slices.Equal(pass.taken, c.taken) {
			t.Errorf("%s: steps were taken for the generations %v", name, pass.taken)
		}
	}
}

func TestAWarningWaitsForItsStatus(t *testing.T) {
	api, pass, recorder := &oneCluster{cluster: &v1alpha1.EtcdCluster{}, statusErr: errors.New("away")}, &script{}, events.NewFakeRecorder(9)
	pass.decision.Report = *report.Progressing("Working.")
	pass.decision.Warnings = []Warning{{"Backup", *report.Stall(v1alpha1.ReasonBackupFailed, "It failed.")}}
	if err := pass.run(t.Context(), api, api, recorder); err == nil || len(recorder.Events) != 0 {
		t.Errorf("With no status stored, there are %d events and the error %v.", len(recorder.Events), err)
	}
	api.statusErr = nil
	if must.Succeed(t, pass.run(t.Context(), api, api, recorder)); len(recorder.Events) != 1 {
		t.Errorf("There are %d events.", len(recorder.Events))
	}
}
