package agent

import (
	"regexp"
	"strings"
	"sync"
)

// What the servers print when they give up. Each is the judge of its own formats, and tells only its log.
var (
	damagedLog = regexp.MustCompile(`reading the append only file|Error reading the RDB|error in RDB reading|Wrong RDB checksum|Short read or OOM|` +
		`truncated file is not the last|AOF MANIFEST FILE ERROR|AOF file .* (length|doesn't exist)`)
	// Files that another image or another setting would load are not damaged.
	unsuitedLog     = regexp.MustCompile(`Can't handle RDB format version|configured to handle more than`)
	damagedIdentity = regexp.MustCompile(`corrupted cluster config file`)
	failedSync      = regexp.MustCompile(`(?i) # .*sync`)
	timestamp       = regexp.MustCompile(`^\d+:\w .*? [#*] `)
)

// logFindings are lines of one run's log.
type logFindings struct {
	// log is the first about the append-only file, and sync the last about copying a primary.
	log, sync                  string
	identity, unsuited, loaded bool
}

// logWatcher keeps what a server's log says is wrong.
type logWatcher struct {
	mutex sync.Mutex
	kept  logFindings
}

func (o *logWatcher) findings() logFindings {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	return o.kept
}

func (o *logWatcher) note(line string) {
	const longest = 300
	words := strings.TrimSpace(timestamp.ReplaceAllString(line, ""))
	words = strings.TrimRight(strings.ToValidUTF8(words[:min(len(words), longest)], ""), ".")
	o.mutex.Lock()
	defer o.mutex.Unlock()
	switch c := &o.kept; {
	case c.loaded:
		if failedSync.MatchString(line) {
			c.sync = words
		}
	case strings.Contains(line, "Ready to accept connections"):
		c.loaded = true
	case unsuitedLog.MatchString(line):
		c.unsuited = true
	case damagedIdentity.MatchString(line):
		c.identity = true
	case c.log == "" && damagedLog.MatchString(line):
		c.log = words
	}
}
