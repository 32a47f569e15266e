// Package report owns how every kind tells of its work: a reason and a message, written as kstatus reads them.
package report

import (
	"fmt"
	"regexp"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/api/v1alpha1"
)

// Report is what a status says about the work: a reason, and for a stall the cause and the remedy.
type Report struct {
	Reason  string
	Message string
	Stalled bool
}

// Stall reports that work cannot go on.
func Stall(reason, format string, args ...any) *Report {
	return &Report{Reason: reason, Message: fmt.Sprintf(format, args...), Stalled: true}
}

// Progressing reports work that needs nobody's help.
func Progressing(format string, args ...any) *Report {
	return &Report{Reason: v1alpha1.ReasonProgressing, Message: fmt.Sprintf(format, args...)}
}

// Note is the message, cut to what an event can hold.
func (r Report) Note() string {
	const limit = 1024 // bytes
	return strings.ToValidUTF8(r.Message[:min(len(r.Message), limit)], "")
}

// SetConditions writes the report as Ready, Reconciling and Stalled. At most one of them is true.
func (r Report) SetConditions(conditions *[]metav1.Condition, generation int64, now time.Time) {
	r.SetCondition(conditions, v1alpha1.ConditionReady, r.Reason == v1alpha1.ReasonSatisfied, generation, now)
	for _, abnormal := range []struct {
		name  string
		holds bool
	}{
		{v1alpha1.ConditionReconciling, r.Reason == v1alpha1.ReasonProgressing},
		{v1alpha1.ConditionStalled, r.Stalled},
	} {
		said := r
		if !abnormal.holds {
			said.Message = ""
		}
		said.SetCondition(conditions, abnormal.name, abnormal.holds, generation, now)
	}
}

// SetCondition writes the report as one condition.
func (r Report) SetCondition(conditions *[]metav1.Condition, name string, holds bool, generation int64, now time.Time) {
	status := metav1.ConditionFalse
	if holds {
		status = metav1.ConditionTrue
	}
	meta.SetStatusCondition(conditions, metav1.Condition{
		Type: name, Status: status, Reason: r.Reason, Message: Clip(r.Message, maxMessage),
		ObservedGeneration: generation, LastTransitionTime: metav1.NewTime(now),
	})
}

// Of reads back what SetConditions wrote.
func Of(conditions []metav1.Condition) Report {
	ready := meta.FindStatusCondition(conditions, v1alpha1.ConditionReady)
	if ready == nil {
		return Report{}
	}
	return Report{Reason: ready.Reason, Message: ready.Message, Stalled: meta.IsStatusConditionTrue(conditions, v1alpha1.ConditionStalled)}
}

// FindRule follows an error of admission, which names the rule and not always its kind.
const FindRule = "`kubectl get limitranges,validatingadmissionpolicies,validatingwebhookconfigurations` lists the rules"

// Limits on text, in characters. A driver's error is cut shorter, so that the remedy after it survives.
const (
	maxMessage = 2000
	MaxQuote   = 600
)

// Clip cuts a text to a number of characters.
func Clip(text string, limit int) string {
	if letters := []rune(text); len(letters) > limit {
		return string(letters[:limit]) + "…"
	}
	return text
}

// localAddress has a new port for each connection, so a status that quoted it would never come to rest.
var localAddress = regexp.MustCompile(`\b(tcp|udp) \S+->`)

// Quote fits another program's error into a sentence.
func Quote(err error) string {
	return strings.TrimSuffix(Clip(localAddress.ReplaceAllString(err.Error(), "$1 "), MaxQuote), ".")
}
