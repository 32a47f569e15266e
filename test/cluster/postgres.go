package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"stowage.dev/stowage/test/must"
)

var loadPostgresImage = sync.OnceValue(func() error {
	_, err := Command("", Lab, "postgres-image")
	return err
})

// Enforce sets the namespace's Pod Security level.
func (n *Namespace) Enforce(level string) {
	n.T.Helper()
	Edit(n, n.Name, func(namespace *corev1.Namespace) { namespace.Labels["pod-security.kubernetes.io/enforce"] = level })
}

// InstallPostgres installs the example chart as the release db, and waits for nothing.
func (n *Namespace) InstallPostgres(values ...string) {
	n.T.Helper()
	must.Succeed(n.T, loadPostgresImage())
	n.Enforce("baseline") // The image starts as root.
	args := []string{"-n", n.Name, "install", "db", Root + "/examples/postgres"}
	for _, value := range values {
		args = append(args, "--set", value)
	}
	Run(n.T, "helm", args...)
}

// Postgres is the server in one pod, and the rows that it has to hold.
type Postgres struct {
	*Namespace
	Pod string

	url  string
	next int64
	kept []int64
}

// Postgres waits for a pod, and gives it a Service and a table.
func (n *Namespace) Postgres(pod string) *Postgres {
	n.T.Helper()
	service := &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: pod},
		Spec: corev1.ServiceSpec{
			Selector: map[string]string{appsv1.StatefulSetPodNameLabel: pod}, Ports: []corev1.ServicePort{{Port: 5432}},
		},
	}
	n.Add(service)
	n.AwaitPods(pod)
	n.Shell(pod, "psql -c 'create table kept (id bigint primary key, padding text)' postgres")
	return &Postgres{Namespace: n, Pod: pod, url: "postgres://postgres@" + service.Spec.ClusterIP + "/postgres?sslmode=disable"}
}

// Lossless runs an operation under commits, and requires every row that has been acknowledged so far, in a sound index.
func (p *Postgres) Lossless(do func()) {
	p.T.Helper()
	var (
		running sync.WaitGroup
		commits atomic.Int64
	)
	ctx, cancel := context.WithCancel(p.T.Context())
	defer cancel()
	running.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(pollInterval) {
			p.insertUntilError(ctx, &commits)
		}
	})
	awaitCommit := func() {
		before := commits.Load()
		Eventually(p.T, func() error {
			if commits.Load() < before+2 {
				return fmt.Errorf("pod %s commits nothing after %d rows", p.Pod, before)
			}
			return nil
		})
	}
	awaitCommit()
	do()
	awaitCommit()
	cancel()
	running.Wait()
	p.T.Logf("%s: %d commits", p.Pod, commits.Load())
	p.expectRows()
}

func (p *Postgres) insertUntilError(ctx context.Context, commits *atomic.Int64) {
	dial, cancel := context.WithTimeout(ctx, answerTime)
	defer cancel()
	connection, err := pgx.Connect(dial, p.url)
	if err != nil {
		return
	}
	defer connection.Close(dial)
	for ; ; time.Sleep(100 * time.Millisecond) {
		// A row whose answer was lost may be stored, so no ID is used twice.
		p.next++
		insert, cancel := context.WithTimeout(ctx, askTime)
		_, err := connection.Exec(insert, "insert into kept values ($1, repeat('x', 500))", p.next)
		cancel()
		if err != nil {
			return
		}
		p.kept = append(p.kept, p.next)
		commits.Add(1)
	}
}

func (p *Postgres) expectRows() {
	p.T.Helper()
	var stored []int64
	Eventually(p.T, func() error {
		ctx, cancel := context.WithTimeout(p.T.Context(), askTime)
		defer cancel()
		connection, err := pgx.Connect(ctx, p.url)
		if err != nil {
			return err
		}
		err = connection.QueryRow(ctx, "select array_agg(id) from kept").Scan(&stored)
		return errors.Join(err, connection.Close(ctx))
	})
	if missing := slices.DeleteFunc(slices.Clone(p.kept), sets.New(stored...).Has); len(missing) > 0 {
		p.T.Fatalf("pod %s has lost %d of %d rows, such as %d", p.Pod, len(missing), len(p.kept), missing[:min(len(missing), 5)])
	}
	p.Shell(p.Pod, "pg_amcheck --install-missing --heapallindexed --parent-check --table kept postgres")
}
