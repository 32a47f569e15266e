package model

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"stowage.dev/stowage/api/v1alpha1"
)

// Busy reports whether a change has work left. A move that has ended may still have volumes to put in order.
func Busy(change *v1alpha1.VolumeChange) bool {
	return !change.Status.Step.Finished() || slices.Contains(change.Finalizers, v1alpha1.MoveFinalizer)
}

// StepTime is when a change entered its present step.
func StepTime(change *v1alpha1.VolumeChange) time.Time {
	if change.Status.StepTime == nil {
		return change.CreationTimestamp.Time
	}
	return change.Status.StepTime.Time
}

// Grows reports whether a change does nothing but grow claims in place.
func Grows(change *v1alpha1.VolumeChange) bool {
	return len(change.Spec.Moves) == 0 && change.Spec.Operation != v1alpha1.OperationReplace
}

// TakesRoom reports whether a change counts against maxUnavailable. A fill may run for days beside a serving pod.
func TakesRoom(change *v1alpha1.VolumeChange) bool {
	return change.Spec.Expansion == v1alpha1.ExpansionOffline && (change.Spec.Operation != v1alpha1.OperationFill || change.Status.Hold != nil)
}

// Drains reports whether a change must end before Stowage goes. Kubernetes finishes an online growth by itself.
func Drains(change *v1alpha1.VolumeChange) bool {
	return change.Spec.Expansion == v1alpha1.ExpansionOffline && Busy(change)
}

// SplitNumber splits a name such as data-db-2 into its stem, data-db, and its number.
func SplitNumber(name string) (stem string, number int, ok bool) {
	dash := strings.LastIndexByte(name, '-')
	if dash <= 0 {
		return "", 0, false
	}
	number, err := strconv.Atoi(name[dash+1:])
	if err != nil || strconv.Itoa(number) != name[dash+1:] {
		return "", 0, false
	}
	return name[:dash], number, true
}

// MemberOfChange is the member that a change of this name is for. It still leads to a held pod once the change is gone.
func MemberOfChange(change string) string {
	member, _, _ := SplitNumber(change)
	return member
}

// Sequence is a change's place among those of its member, from 1.
func Sequence(change *v1alpha1.VolumeChange) int {
	_, number, _ := SplitNumber(change.Name)
	return number
}

// maxStem leaves room in a name for a digest, a suffix and a number.
const maxStem = 200

// Suffixed makes a valid name of any other.
func Suffixed(name, suffix string) string {
	if len(name) > maxStem {
		digest := sha256.Sum256([]byte(name))
		name = fmt.Sprintf("%s%x", name[:maxStem], digest[:8])
	}
	return name + suffix
}

// ClaimMember is the name of the member that a selected claim is. No pod of a StatefulSet has such a name.
func ClaimMember(claim string) string { return Suffixed(claim, claimMemberSuffix) }

const claimMemberSuffix = ".pvc"

// IsClaimMember reports whether a member of this name is a selected claim.
func IsClaimMember(member string) bool { return strings.HasSuffix(member, claimMemberSuffix) }

const deploymentMemberSuffix = ".deploy"

// DeploymentMember is the name of the one member that a Deployment has.
func DeploymentMember(deployment string) string { return Suffixed(deployment, deploymentMemberSuffix) }

// IsDeploymentMember reports whether a member of this name is a Deployment's.
func IsDeploymentMember(member string) bool { return strings.HasSuffix(member, deploymentMemberSuffix) }

// DeploymentOfMember is the reverse of DeploymentMember, but for a name that was cut.
func DeploymentOfMember(member string) (string, bool) {
	return strings.CutSuffix(member, deploymentMemberSuffix)
}

// MemberIn is the member that a spec names.
func MemberIn(spec *v1alpha1.VolumeChangeSpec) string {
	switch {
	case spec.SelectedClaim != "":
		return ClaimMember(spec.SelectedClaim)
	case spec.Deployment != "":
		return DeploymentMember(spec.Deployment)
	}
	return spec.Pod
}

// Gates reports whether a change has to keep new pods off its claims while it holds the old ones. A StatefulSet's held pod does that by its name.
func Gates(spec *v1alpha1.VolumeChangeSpec) bool {
	return spec.Deployment != "" && spec.Expansion == v1alpha1.ExpansionOffline && len(spec.Claims)+len(spec.Moves) > 0
}

// Numbered is the reverse of SplitNumber.
func Numbered(stem string, n int) string { return stem + "-" + strconv.Itoa(n) }

// OwnName is for what a change makes. It carries part of its UID, so that making it can be repeated and no later change mistakes it.
func OwnName(change *v1alpha1.VolumeChange, stem string) string {
	return stem + "-" + string(change.UID[:min(len(change.UID), 8)])
}

// MoverName is the name of a change's mover pod.
func MoverName(change *v1alpha1.VolumeChange) string { return OwnName(change, change.Name+"-mover") }

// SourceName is the name of the pod that reads the old volumes for a mover on another node.
func SourceName(change *v1alpha1.VolumeChange) string { return OwnName(change, change.Name+"-source") }

// NewClaimName is the claim that holds a move's new volume until the swap.
func NewClaimName(change *v1alpha1.VolumeChange, move v1alpha1.ClaimMove) string {
	if move.Restore != nil {
		return move.Restore.Name
	}
	return OwnName(change, change.Spec.ClaimName(move.Volume)+"-new")
}

// KeptClaimName is the claim that holds a move's old volume after the swap.
func KeptClaimName(change *v1alpha1.VolumeChange, move v1alpha1.ClaimMove) string {
	return OwnName(change, KeptClaimStem(change.Spec.ClaimName(move.Volume)))
}

// KeptClaimStem begins the names of the claims that keep a claim's replaced volumes.
func KeptClaimStem(claim string) string { return claim + "-kept" }

// TargetIn is the name of the target that a spec names. That of a Deployment is its member's, as a StatefulSet may have the same.
func TargetIn(spec *v1alpha1.VolumeChangeSpec) string {
	if spec.Deployment != "" {
		return MemberIn(spec)
	}
	return cmp.Or(spec.StatefulSet, spec.SelectedClaim)
}
