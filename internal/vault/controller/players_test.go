package controller

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/kit/certificate"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/vault/agent"
	"stowage.dev/stowage/internal/vault/contract"
	"stowage.dev/stowage/internal/vault/manifest"
	"stowage.dev/stowage/internal/workload"
	"stowage.dev/stowage/test/kube"
	"stowage.dev/stowage/test/must"
)

type transcript struct {
	mutex sync.Mutex
	text  bytes.Buffer
}

func (t *transcript) Write(text []byte) (int, error) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	return t.text.Write(text)
}

func (t *transcript) String() string {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	return t.text.String()
}

// loopback is an address for one server, since the ports are fixed.
func loopback() string {
	var random [3]byte
	rand.Read(random[:])
	return fmt.Sprintf("127.%d.%d.%d", 64+random[0]%32, random[1], 1+random[2]%254)
}

// folder is short enough for the path of a socket.
func (s *site) folder() string {
	path, err := os.MkdirTemp(s.root, "vault")
	must.Succeed(s, err)
	return path
}

func (s *site) newBundle(names ...string) certificate.Bundle {
	authority, err := certificate.RenewAuthority(certificate.Bundle{}, rand.Text(), time.Now())
	must.Succeed(s, err)
	bundle, err := certificate.Renew(certificate.Bundle{}, authority, names, time.Hour, time.Now())
	must.Succeed(s, err)
	return bundle
}

func dataOf(bundle certificate.Bundle) map[string][]byte {
	var secret corev1.Secret
	workload.PutBundle(&secret, bundle)
	return secret.Data
}

type etcdServer struct {
	ip, folder, id string
	bundle         certificate.Bundle
	stop           func()
}

func (s *site) newEtcd() *etcdServer {
	e := &etcdServer{ip: loopback(), folder: s.TempDir(), id: "a1"}
	e.start(s)
	return e
}

// start has certificates from a new authority each time.
func (e *etcdServer) start(s *site) {
	e.bundle = s.newBundle("etcd")
	for file, content := range dataOf(e.bundle) {
		must.Succeed(s, os.WriteFile(filepath.Join(e.folder, file), content, 0o600))
	}
	clients, peers := "https://"+e.ip+":2379", "http://"+e.ip+":2380"
	server := exec.Command(program("etcd-3.7/etcd"), "--data-dir="+e.id, "--listen-client-urls="+clients, "--advertise-client-urls="+clients,
		"--listen-peer-urls="+peers, "--initial-advertise-peer-urls="+peers, "--initial-cluster=default="+peers,
		"--client-cert-auth", "--cert-file=tls.crt", "--key-file=tls.key", "--trusted-ca-file=ca.crt", "--enable-grpc-gateway=false",
		"--max-request-bytes=4194304")
	server.Dir = e.folder
	must.Succeed(s, server.Start())
	e.stop = func() {
		must.Succeed(s, server.Process.Kill())
		_ = server.Wait() // It was killed.
	}
}

func (s *site) playEtcd() {
	cluster := find[v1alpha1.EtcdCluster](s, manifest.EtcdName(name))
	if cluster == nil {
		return
	}
	s.putSecret(cluster.Name+"-client", dataOf(s.etcd.bundle))
	cluster.Status.ObservedGeneration, cluster.Status.ClusterID = cluster.Generation, s.etcd.id
	report.Report{Reason: v1alpha1.ReasonSatisfied}.SetConditions(&cluster.Status.Conditions, cluster.Generation, time.Now())
	must.Succeed(s, s.Status().Update(s.Context(), cluster))
}

// pod is an agent with its Vault.
type pod struct {
	agent.Options
	// stop ends the container, which the next pass starts again.
	stop  func()
	ended chan struct{}
	runs  int
}

func (s *site) startKubernetes() {
	check := func(err error) { must.Succeed(s, err) }
	s.kube = kube.New(kube.Server{Reader: kube.Live(s.Context(), admin, s.namespace, check), Context: s.Context(), Client: admin, Check: check}, s.namespace, time.Now)
	s.kube.Run = s.runContainer
}

func (s *site) playKubernetes() {
	s.kube.SyncSets()
	s.kube.Schedule()
	s.kube.SyncPods()
	s.kube.SyncBudgets()
}

func (s *site) runContainer(object *corev1.Pod) kube.Container {
	p := s.pods[object.Name]
	if object.DeletionTimestamp != nil {
		p.stop()
		delete(s.pods, object.Name)
		s.stopped = append(s.stopped, object.Name)
		return kube.Exited(0, "")
	}
	if object.Status.Phase == corev1.PodPending {
		ip := loopback()
		p = &pod{Options: agent.Options{
			Program: program("vault"), SharedDir: s.folder(), RunDir: s.folder(), Pod: string(object.UID), IP: ip, Bind: ip, ActiveHost: ip,
			Etcd: s.etcd.ip + ":2379", TLS: slices.Contains(object.Spec.Containers[0].Args, "--tls=true"), Output: &s.said,
		}}
		s.pods[object.Name] = p
	}
	mounted := filepath.Join(p.SharedDir, contract.SharedFile)
	must.Succeed(s, os.WriteFile(mounted+".new", find[corev1.Secret](s, object.Spec.Subdomain).Data[contract.SharedFile], 0o600))
	must.Succeed(s, os.Rename(mounted+".new", mounted))
	p.keepRunning()
	_, err := p.callWithin(time.Second, "", http.MethodGet, "sys/health?standbyok=true", "")
	return kube.Container{Ready: err == nil, IP: p.IP}
}

func (p *pod) keepRunning() {
	if p.ended != nil {
		select {
		case <-p.ended:
		default:
			return
		}
	}
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan struct{})
	p.runs, p.ended, p.stop = p.runs+1, ended, func() { cancel(); <-ended }
	go func() {
		defer close(ended)
		fmt.Fprintln(p.Output, "The agent has ended:", agent.Run(ctx, p.Options, slog.New(slog.NewTextHandler(p.Output, nil))))
	}()
}

// call goes to the listener for clients. Tests of certificates make their own connections.
func (p *pod) call(token, method, path, body string) (string, error) {
	return p.callWithin(time.Minute, token, method, path, body)
}

func (p *pod) callWithin(timeout time.Duration, token, method, path, body string) (string, error) {
	request, err := http.NewRequest(method, map[bool]string{true: "https://", false: "http://"}[p.TLS]+p.IP+":8200/v1/"+path, strings.NewReader(body))
	if err != nil {
		return "", err
	}
	request.Header.Set("X-Vault-Token", token)
	client := http.Client{Timeout: timeout, Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}
	response, err := client.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if response.StatusCode >= http.StatusMultipleChoices {
		err = cmp.Or(err, fmt.Errorf("%s %s: %s %s", method, path, response.Status, answer))
	}
	return string(answer), err
}

// command runs vault as kubectl exec would.
func (p *pod) command(args ...string) (string, error) {
	command := exec.Command(p.Program, args...)
	command.Env = []string{"HOME=" + p.RunDir, "VAULT_ADDR=" + strings.Replace(contract.LocalAddress, contract.RunMount, p.RunDir, 1)}
	output, err := command.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("vault %s: %w\n%s", args[0], err, output)
	}
	return string(output), err
}
