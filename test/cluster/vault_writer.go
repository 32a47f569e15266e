package cluster

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/test/must"
)

// VaultWrites are what a writer saw.
type VaultWrites struct {
	Acknowledged []string
	Failed       int
	// LongestPause is the longest time with no write acknowledged.
	LongestPause time.Duration
	// Misread are answers that did not have what had just been written.
	Misread []string
}

// Write writes one secret after another and reads it back, while a function runs, and then until one more is acknowledged.
func (v *Vault) Write(client VaultClient, every time.Duration, do func()) VaultWrites {
	v.T.Helper()
	var (
		mutex   sync.Mutex
		writes  VaultWrites
		running sync.WaitGroup
	)
	ctx, cancel := context.WithCancel(v.T.Context())
	defer cancel()
	running.Go(func() {
		for stem, i, last := rand.Text()[:8], 0, time.Now(); ctx.Err() == nil; i++ {
			name := fmt.Sprint(stem, "-", i)
			_, err := client.Call(http.MethodPut, "kept/"+name, fmt.Sprintf(`{"value": %q}`, name))
			acknowledged := time.Now()
			answer, readErr := "", err
			if err == nil {
				answer, readErr = client.Call(http.MethodGet, "kept/"+name, "")
			}
			mutex.Lock()
			if err == nil {
				writes.Acknowledged, writes.LongestPause, last = append(writes.Acknowledged, name), max(writes.LongestPause, acknowledged.Sub(last)), acknowledged
			} else {
				writes.Failed++
			}
			// That answer means that the path has nothing, and not that its store has yet to be mounted.
			if (readErr == nil && !strings.Contains(answer, name)) || strings.HasPrefix(answer, `{"errors":[]}`) {
				writes.Misread = append(writes.Misread, name+": "+answer)
			}
			mutex.Unlock()
			time.Sleep(every)
		}
	})
	awaitWrite := func() {
		count := func() int {
			mutex.Lock()
			defer mutex.Unlock()
			return len(writes.Acknowledged)
		}
		before := count()
		Promptly(v.T, func() error {
			if count() < before+2 {
				return fmt.Errorf("no write is taken after %d", before)
			}
			return nil
		})
	}
	awaitWrite()
	do()
	awaitWrite()
	cancel()
	running.Wait()
	if v.kept = append(v.kept, writes.Acknowledged...); len(writes.Misread) > 0 {
		v.T.Fatalf("secrets were read back wrong: %v", writes.Misread)
	}
	return writes
}

// Lossless runs an operation under writes through the Service, waits until all is healthy, and requires that no
// acknowledged secret is lost, of these or of any before.
func (v *Vault) Lossless(do func()) {
	v.T.Helper()
	writes := v.Write(v.ClientOf(v.Service), 200*time.Millisecond, func() {
		do()
		v.AwaitHealthy()
	})
	v.T.Logf("%d writes, %d failed, longest pause %s", len(writes.Acknowledged), writes.Failed, writes.LongestPause.Round(time.Millisecond))
	v.ExpectSecrets()
}

// Change applies an edit under writes.
func (v *Vault) Change(edit func(*v1alpha1.VaultServiceSpec)) {
	v.T.Helper()
	v.Lossless(func() { v.Edit(edit) })
}

// ExpectSecrets requires every secret that has been acknowledged so far. Vault may answer a read from its cache, so all
// are looked for in its list, which comes from etcd, and some are read.
func (v *Vault) ExpectSecrets() {
	v.T.Helper()
	client := v.ClientOf(v.Service)
	read := func(method, path string) (answer string) {
		Eventually(v.T, func() (err error) { answer, err = client.Call(method, path, ""); return err })
		return answer
	}
	var list struct{ Data struct{ Keys []string } }
	must.Succeed(v.T, json.Unmarshal([]byte(read("LIST", "kept")), &list))
	if missing := slices.DeleteFunc(slices.Clone(v.kept), sets.New(list.Data.Keys...).Has); len(missing) > 0 || len(v.kept) == 0 {
		v.T.Fatalf("%d of %d secrets are lost, such as %s", len(missing), len(v.kept), missing[:min(len(missing), 5)])
	}
	for i := 0; i < len(v.kept); i += 1 + len(v.kept)/20 {
		if answer := read(http.MethodGet, "kept/"+v.kept[i]); !strings.Contains(answer, fmt.Sprintf(`"value":%q`, v.kept[i])) {
			v.T.Fatalf("secret %s is %s", v.kept[i], answer)
		}
	}
}
