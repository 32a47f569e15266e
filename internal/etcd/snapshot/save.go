// Package snapshot owns an etcd cluster's backups: taking, verifying, pruning and restoring them. It links much of
// etcd's server, so only a program of its own may import it.
package snapshot

import (
	"bytes"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/etcdutl/v3/snapshot"
	"go.uber.org/zap"

	"stowage.dev/stowage/internal/etcd/contract"
	"stowage.dev/stowage/internal/kit/durable"
)

// Backup describes one snapshot that is to be taken.
type Backup struct {
	Cluster, Endpoint string
	TLS               *tls.Config
	Directory         string
	Keep              int
}

// answerTime is how long a cluster has to show that it has a quorum.
const answerTime = 30 * time.Second

// Save gives a snapshot its name only once it has been read back and verified, and only then deletes older ones.
func Save(ctx context.Context, b Backup, now time.Time) (contract.Snapshot, error) {
	client, err := clientv3.New(clientv3.Config{Endpoints: []string{b.Endpoint}, TLS: b.TLS, Context: ctx, Logger: zap.NewNop()})
	if err != nil {
		return contract.Snapshot{}, err
	}
	defer client.Close()
	// A member that is cut off would hand out old data.
	asking, cancel := context.WithTimeout(ctx, answerTime)
	defer cancel()
	members, err := client.MemberList(asking)
	if err != nil {
		return contract.Snapshot{}, fmt.Errorf("%s has no quorum, or cannot be reached: %w", b.Endpoint, err)
	}

	name := name{cluster: b.Cluster, taken: now, id: fmt.Sprintf("%x", members.Header.ClusterId)}
	if err := sweep(b.Directory, b.Cluster, now); err != nil {
		return contract.Snapshot{}, err
	}
	path := filepath.Join(b.Directory, name.String())
	defer os.Remove(path + partSuffix)
	size, err := download(ctx, client, path+partSuffix)
	if err != nil {
		return contract.Snapshot{}, err
	}
	status, err := verify(path + partSuffix)
	if err != nil {
		return contract.Snapshot{}, err
	}
	if err := durable.Rename(path+partSuffix, path); err != nil {
		return contract.Snapshot{}, err
	}
	return contract.Snapshot{Name: name.String(), Revision: status.Revision, Bytes: size}, prune(b.Directory, name, b.Keep)
}

func download(ctx context.Context, client *clientv3.Client, path string) (int64, error) {
	stream, err := client.SnapshotWithVersion(ctx)
	if err != nil {
		return 0, err
	}
	defer stream.Snapshot.Close()
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o640)
	if err != nil {
		return 0, err
	}
	size, err := io.Copy(file, stream.Snapshot)
	return size, errors.Join(err, file.Sync(), file.Close())
}

// verify checks the digest that etcd appends, and then the database's structure and every key.
func verify(path string) (snapshot.Status, error) {
	file, err := os.Open(path)
	if err != nil {
		return snapshot.Status{}, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return snapshot.Status{}, err
	}
	digest := sha256.New()
	if _, err := io.CopyN(digest, file, info.Size()-sha256.Size); err != nil {
		return snapshot.Status{}, err
	}
	if stored, err := io.ReadAll(file); err != nil || !bytes.Equal(stored, digest.Sum(nil)) {
		return snapshot.Status{}, errors.Join(err, fmt.Errorf("%s is damaged, or not an etcd snapshot: its checksum does not match", info.Name()))
	}
	return snapshot.NewV3(zap.NewNop()).Status(path)
}
