package model

import (
	"crypto/sha256"
	"fmt"
	"strconv"
	"strings"

	"stowage.dev/stowage/api/v1alpha1"
)

// SplitNumber splits a name such as data-db-2 into its stem, data-db, and its ordinal.
func SplitNumber(name string) (stem string, ordinal int, ok bool) {
	dash := strings.LastIndexByte(name, '-')
	if dash <= 0 {
		return "", 0, false
	}
	ordinal, err := strconv.Atoi(name[dash+1:])
	if err != nil || strconv.Itoa(ordinal) != name[dash+1:] {
		return "", 0, false
	}
	return name[:dash], ordinal, true
}

// MemberOfChange is the member that a change of this name is for. It still leads to a held pod once the change is gone.
func MemberOfChange(change string) string {
	member, _, _ := SplitNumber(change)
	return member
}

// maxClaimInName leaves room in a change's name for a digest and a number.
const maxClaimInName = 200

// ClaimMember is the name of the member that a selected claim is. No pod of a StatefulSet has such a name.
func ClaimMember(claim string) string {
	if len(claim) > maxClaimInName {
		digest := sha256.Sum256([]byte(claim))
		claim = fmt.Sprintf("%s%x", claim[:maxClaimInName], digest[:8])
	}
	return claim + claimMemberSuffix
}

const claimMemberSuffix = ".pvc"

// IsClaimMember reports whether a member of this name is a selected claim.
func IsClaimMember(member string) bool { return strings.HasSuffix(member, claimMemberSuffix) }

// MemberIn is the member that a spec names.
func MemberIn(spec *v1alpha1.VolumeChangeSpec) string {
	if spec.SelectedClaim != "" {
		return ClaimMember(spec.SelectedClaim)
	}
	return spec.Pod
}

func Numbered(stem string, n int) string { return stem + "-" + strconv.Itoa(n) }

// What a change makes carries part of its UID, so that making it can be repeated and no later change mistakes it.
func OwnName(change *v1alpha1.VolumeChange, stem string) string {
	return stem + "-" + string(change.UID[:min(len(change.UID), 8)])
}

// MoverName is the name of a change's mover pod.
func MoverName(change *v1alpha1.VolumeChange) string { return OwnName(change, change.Name+"-mover") }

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
