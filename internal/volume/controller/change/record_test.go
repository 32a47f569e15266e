package change

import (
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
)

func TestEveryStepAndStallIsAnnouncedOnce(t *testing.T) {
	type status = v1alpha1.VolumeChangeStatus
	at := func(step v1alpha1.Step, reason string) status {
		s := status{Step: step, StepTime: new(metav1.Now())}
		report.Report{Reason: reason, Message: "80%", Stalled: reason != v1alpha1.ReasonProgressing}.SetConditions(&s.Conditions, 1, time.Now())
		return s
	}
	const working, blocked, quota = v1alpha1.ReasonProgressing, v1alpha1.ReasonDisruptionBlocked, v1alpha1.ReasonQuotaExceeded
	for name, test := range map[string]struct {
		before, after status
		want          []string
	}{
		"a first wait":         {status{Step: "Pending"}, at("Pending", working), []string{"Normal Pending 80%"}},
		"a step":               {at("Pending", working), at("Growing", working), []string{"Normal Growing 80%"}},
		"progress within one":  {at("Copying", working), at("Copying", working), nil},
		"a stall":              {at("Pending", working), at("Pending", blocked), []string{"Warning DisruptionBlocked 80%"}},
		"the same stall":       {at("Pending", blocked), at("Pending", blocked), nil},
		"another stall":        {at("Pending", blocked), at("Pending", quota), []string{"Warning QuotaExceeded 80%"}},
		"a step into a stall":  {at("Evicting", working), at("Pending", blocked), []string{"Normal Pending 80%", "Warning DisruptionBlocked 80%"}},
		"a stall that gave up": {at("Growing", quota), at("Failed", quota), []string{"Warning Failed 80%"}},
	} {
		t.Run(name, func(t *testing.T) {
			recorder := events.NewFakeRecorder(4)
			(&Reconciler{Events: recorder}).announce(&v1alpha1.VolumeChange{Status: test.after}, test.before)
			close(recorder.Events)
			var got []string
			for event := range recorder.Events {
				got = append(got, event)
			}
			if !slices.Equal(got, test.want) {
				t.Errorf("got %q, want %q", got, test.want)
			}
		})
	}
}
