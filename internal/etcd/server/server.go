// Package server owns what the operator asks of one etcd server. It uses etcd's own gRPC stubs and not its client, which
// would wait for a server that is down, and repeat a change of membership behind the plan's back.
package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"stowage.dev/stowage/internal/etcd/contract"
	"stowage.dev/stowage/internal/kit/release"
)

// maxReply is ample for a roster. A user's image decides what answers.
const maxReply = 16 << 10

// ID is that of a member or a cluster.
type ID uint64

func (id ID) String() string { return fmt.Sprintf("%x", uint64(id)) }

// Facts are what a server says of itself.
type Facts struct {
	ID, Cluster ID
	// Leader is zero while it knows none.
	Leader      ID
	Learner     bool
	Term, Index uint64
	Version     string
	DataVersion release.Version
	// Size, InUse and Quota are the database's, in bytes.
	Size, InUse, Quota int64
	// NoSpace and Corrupt are the cluster's alarms.
	NoSpace, Corrupt bool
}

// Entry is a member as the cluster lists it.
type Entry struct {
	ID      ID
	PeerURL string
	Learner bool
}

// Conn is a connection to one server.
type Conn struct {
	cluster     pb.ClusterClient
	maintenance pb.MaintenanceClient
}

// With connects for as long as a function runs. A cluster without TLS has no login.
func With(host string, login *tls.Config, use func(Conn) error) error {
	security := insecure.NewCredentials()
	if login != nil {
		security = credentials.NewTLS(login)
	}
	conn, err := grpc.NewClient("passthrough:///"+net.JoinHostPort(host, strconv.Itoa(contract.ClientPort)),
		grpc.WithTransportCredentials(security), grpc.WithNoProxy(), grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxReply)))
	if err != nil {
		return err
	}
	defer conn.Close()
	return rpctypes.Error(use(Conn{cluster: pb.NewClusterClient(conn), maintenance: pb.NewMaintenanceClient(conn)}))
}

// TooEarly reports whether etcd refuses a change of membership that it will accept by itself in a while.
func TooEarly(err error) bool {
	return errors.Is(err, rpctypes.ErrUnhealthy) || errors.Is(err, rpctypes.ErrMemberLearnerNotReady)
}

// Facts adds nothing to the raft log, as a list of the alarms would.
func (c Conn) Facts(ctx context.Context) (*Facts, error) {
	status, err := c.maintenance.Status(ctx, &pb.StatusRequest{})
	if err != nil {
		return nil, err
	}
	raised := func(alarm pb.AlarmType) bool {
		return slices.ContainsFunc(status.Errors, func(text string) bool { return strings.Contains(text, alarm.String()) })
	}
	if raised(pb.AlarmType_NOSPACE) {
		c.commit(ctx)
	}
	return &Facts{
		ID: ID(status.Header.GetMemberId()), Cluster: ID(status.Header.GetClusterId()), Leader: ID(status.Leader), Learner: status.IsLearner,
		Term: status.RaftTerm, Index: status.RaftIndex, Version: fmt.Sprintf("%.40s", status.Version), DataVersion: release.Parse(status.StorageVersion),
		Size: status.DbSize, InUse: status.DbSizeInUse, Quota: status.DbSizeQuota,
		NoSpace: raised(pb.AlarmType_NOSPACE), Corrupt: raised(pb.AlarmType_CORRUPT),
	}, nil
}

// commit makes a later InUse true. What a compaction has freed counts only after the database's next commits, and a full
// one has none. Asking for a snapshot forces one; the snapshot itself is not wanted, so its errors are of no interest.
func (c Conn) commit(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	if stream, err := c.maintenance.Snapshot(ctx, &pb.SnapshotRequest{}); err == nil {
		_, _ = stream.Recv()
	}
}

// Roster lists the members as a quorum knows them at this moment.
func (c Conn) Roster(ctx context.Context) ([]Entry, error) {
	list, err := c.cluster.MemberList(ctx, &pb.MemberListRequest{Linearizable: true})
	return entries(list.GetMembers()), err
}

func entries(members []*pb.Member) []Entry {
	var roster []Entry
	for _, member := range members {
		roster = append(roster, Entry{ID: ID(member.ID), PeerURL: strings.Join(member.PeerURLs, ","), Learner: member.IsLearner})
	}
	return roster
}

// AddLearner returns the roster that has it.
func (c Conn) AddLearner(ctx context.Context, peerURL string) ([]Entry, error) {
	added, err := c.cluster.MemberAdd(ctx, &pb.MemberAddRequest{PeerURLs: []string{peerURL}, IsLearner: true})
	return entries(added.GetMembers()), err
}

// Promote gives a learner a vote. etcd refuses until it has caught up.
func (c Conn) Promote(ctx context.Context, id ID) error {
	_, err := c.cluster.MemberPromote(ctx, &pb.MemberPromoteRequest{ID: uint64(id)})
	return err
}

// Remove takes a member out. etcd refuses if that would cost the quorum.
func (c Conn) Remove(ctx context.Context, id ID) error {
	_, err := c.cluster.MemberRemove(ctx, &pb.MemberRemoveRequest{ID: uint64(id)})
	return err
}

// HandOver has to be asked of the leader.
func (c Conn) HandOver(ctx context.Context, to ID) error {
	_, err := c.maintenance.MoveLeader(ctx, &pb.MoveLeaderRequest{TargetID: uint64(to)})
	return err
}

// Defragment blocks the server until it is done, even if the context ends first.
func (c Conn) Defragment(ctx context.Context) error {
	_, err := c.maintenance.Defragment(ctx, &pb.DefragmentRequest{})
	return err
}

// Disarm clears every NOSPACE alarm, also those of members that are gone.
func (c Conn) Disarm(ctx context.Context) error {
	raised, err := c.maintenance.Alarm(ctx, &pb.AlarmRequest{Action: pb.AlarmRequest_GET, Alarm: pb.AlarmType_NOSPACE})
	for _, alarm := range raised.GetAlarms() {
		if err == nil && alarm.Alarm == pb.AlarmType_NOSPACE {
			_, err = c.maintenance.Alarm(ctx, &pb.AlarmRequest{Action: pb.AlarmRequest_DEACTIVATE, MemberID: alarm.MemberID, Alarm: alarm.Alarm})
		}
	}
	return err
}
