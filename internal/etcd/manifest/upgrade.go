package manifest

import (
	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/etcd/contract"
	"stowage.dev/stowage/internal/kit/release"
)

// checkVersion says why the members must not be given the spec's image.
func checkVersion(cluster *v1alpha1.EtcdCluster) error {
	_, version := release.OfImage(Image(cluster))
	// Such a tag is someone's own numbering. The agent checks the program itself.
	if version.Major != 3 {
		return nil
	}
	if err := contract.CanRun(version, release.Parse(cluster.Status.Version)); err != nil {
		return err
	}
	for _, member := range cluster.Status.Members {
		if err := contract.CanJoin(version, member.Version); err != nil {
			return err
		}
	}
	return nil
}
