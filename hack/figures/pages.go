package main

var pages = map[string][]row{"performance.md": performance, "move-performance.md": moves, "scale.md": scale}

var none target

var performance = []row{
	{"Online growth, against patching by hand", "s", "OnlineGrowth", "s/stowage", "s/by-hand", atMost(0.066)},
	{"Online growth, against a script", "s", "OnlineGrowth", "s/stowage", "s/floor", atMost(2)},
	{"Automatic growth: the fastest writer, against `lookAhead: false`", "MiB/s", "AutoGrow", "MiB/s", "MiB/s-no-look-ahead", atLeast(3)},
	{"Automatic growth: final size over space used", "", "AutoGrow", "size/used", "", atMost(2)},
	{"`kubectl stowage status`, against `kubectl get pvc`", "ms", "Status", "ms/status", "ms/get-pvc", atMost(2)},

	{"Downtime of offline growth, unmounted", "s", "OfflineDowntime/unmount", "s/growth", "s/restart", atMost(2)},
	{"Downtime of offline growth, detached", "s", "OfflineDowntime/detach", "s/growth", "s/restart", atMost(2)},

	{"Valkey: create", "s", "ValkeyOperations/create", "s/stowage", "s/floor", atMost(1.2)},
	{"Valkey: grow online, with no failover", "s", "ValkeyOperations/grow", "s/stowage", "s/floor", none},
	{"Valkey: 3 to 4 shards", "s", "ValkeyOperations/3-to-4", "s/stowage", "s/floor", atMost(1.5)},
	{"Valkey: 4 to 3 shards", "s", "ValkeyOperations/4-to-3", "s/stowage", "s/floor", atMost(1.5)},
	{"Valkey: roll every server", "s", "ValkeyOperations/roll", "s/stowage", "s/floor", atMost(1.5)},
	{"Valkey: heal after all pods are deleted", "s", "ValkeyOperations/all-pods-deleted", "s/stowage", "s/floor", atMost(1.5)},
	{"Valkey: heal after a primary and its claim are lost", "s", "ValkeyOperations/claim-lost", "s/stowage", "s/floor", atMost(1.5)},

	{"Persistent Valkey, container killed: outage", "s", "ValkeyCrash/persistent/container", "s-outage/plain", "", none},
	{"Writes lost in that, against a writer with `WAIT`", "", "ValkeyCrash/persistent/container", "lost/plain", "lost/wait", none},
	{"Persistent Valkey, node killed: outage", "s", "ValkeyCrash/persistent/node", "s-outage/plain", "", none},
	{"Writes lost in that, against a writer with `WAIT`", "", "ValkeyCrash/persistent/node", "lost/plain", "lost/wait", none},
	{"Valkey as a cache, container killed: outage", "s", "ValkeyCrash/cache/container", "s-outage/plain", "", none},
	{"Writes lost in that, against a writer with `WAIT`", "", "ValkeyCrash/cache/container", "lost/plain", "lost/wait", none},
	{"Valkey as a cache, node killed: outage", "s", "ValkeyCrash/cache/node", "s-outage/plain", "", none},
	{"Writes lost in that, against a writer with `WAIT`", "", "ValkeyCrash/cache/node", "lost/plain", "lost/wait", none},

	{"etcd: create", "s", "EtcdCreation", "s/stowage", "s/static", atMost(1.5)},
	{"etcd: pause in a roll, against killing the leader", "s", "EtcdRoll", "s-pause/roll", "s-pause/leader-killed", none},
	{"etcd: worst pause in a roll, in election timeouts", "", "EtcdRoll", "worst-roll/election-timeout", "", atMost(1)},
	{"Vault and its etcd: create", "s", "Vault", "s/create", "s/create-floor", atMost(1.5)},
	{"Vault: pause in a roll, against a script's", "s", "Vault", "s/roll-pause", "s/roll-pause-floor", none},
	{"Vault: writes that fail in it", "", "Vault", "failed-writes/roll", "failed-writes/roll-floor", none},
	{"Vault: worst pause in a roll", "s", "Vault", "s/worst-roll-pause", "", atMost(2)},

	{"The manager's memory with no policy", "MiB", "Memory", "MiB/no-policy", "", none},
	{"The manager's memory after growing 10 sets of 3 pods", "MiB", "Memory", "MiB/10-sets", "", atMost(60)},
	{"The manager's memory after Valkey's operations", "MiB", "ValkeyOperations/memory", "MiB", "", atMost(60)},
}

var moves = []row{
	{"Downtime of a move of 50 MiB", "s", "MoveDowntime", "s/move-50MiB", "s/restart", atMost(1.5)},
	{"Downtime of a move of 500 MiB, against 50 MiB", "s", "MoveDowntime", "s/move-500MiB", "s/move-50MiB", atMost(1.2)},
	{"Downtime of a Deployment's move of 50 MiB", "s", "DeploymentMove", "s/move", "s/restart", atMost(2)},
	{"Downtime of a cold move of 50 MiB, after a refused mount", "s", "RefusedMount", "s/move-50MiB", "s/restart", none},
	{"The same with 500 MiB", "s", "RefusedMount", "s/move-500MiB", "s/restart", none},
	{"From the edit until the pod stops for that cold move", "s", "RefusedMount", "s/before-eviction", "", none},
	{"Downtime with a tracked file of 8 GiB, against 64 MiB: one node", "s", "LargeFile", "s/local-8GiB", "s/local-64MiB", atMost(1.3)},
	{"The same between two nodes", "s", "LargeFile", "s/remote-8GiB", "s/remote-64MiB", atMost(1.3)},
	{"Downtime with that file, against rsync's last pass and a restart: one node", "s", "LargeFile", "s/local-8GiB", "s/rsync+restart", atMost(0.2)},
	{"The same between two nodes", "s", "LargeFile", "s/remote-8GiB", "s/rsync+restart", atMost(0.2)},
	{"Predicted downtime with that file, against the measured: one node", "s", "LargeFile", "s/local-8GiB-predicted", "s/local-8GiB", within(2)},
	{"The same between two nodes", "s", "LargeFile", "s/remote-8GiB-predicted", "s/remote-8GiB", within(2)},
	{"Downtime of PostgreSQL of 4 GiB under pgbench, between two nodes", "s", "PostgreSQL", "s/move", "s/restart", atMost(2)},
	{"Its predicted downtime, against the measured", "s", "PostgreSQL", "s/move-predicted", "s/move", within(2)},
	{"Its transactions per second during the copy, against before", "", "PostgreSQL", "tps/copying", "tps/alone", none},

	{"Copying and verifying 2 GiB in 4 files, against rsync", "s", "MoverCopy/4x512MiB", "s/copy+verify", "s/rsync+verify", atMost(0.5)},
	{"Copying and verifying 100,000 files of 4 KiB, against rsync", "s", "MoverCopy/100000x4KiB", "s/copy+verify", "s/rsync+verify", atMost(0.5)},
	{"Copying and verifying 2 GiB over the network, against rsync over ssh", "s", "MoverNetworkCopy/4x512MiB/0ms", "s/copy+verify", "s/rsync+verify", atMost(0.5)},
	{"The same with a round trip of 10 ms", "s", "MoverNetworkCopy/4x512MiB/10ms", "s/copy+verify", "s/rsync+verify", atMost(0.5)},
	{"Copying and verifying 100,000 files over the network, against rsync over ssh", "s", "MoverNetworkCopy/100000x4KiB/0ms", "s/copy+verify", "s/rsync+verify", atMost(0.5)},
	{"The same with a round trip of 10 ms", "s", "MoverNetworkCopy/100000x4KiB/10ms", "s/copy+verify", "s/rsync+verify", atMost(0.5)},
	{"The final pass over a million untouched files, against rsync's", "s", "MoverUntouchedFiles", "s/final-pass", "s/rsync", none},
	{"The mover's peak of memory on a million empty files", "MiB", "MoverMemory", "MiB/peak", "", atMost(128)},
}

var scale = []row{
	{"Growing 3,000 claims, against 300", "s", "Scale", "s/grow-3000", "s/grow-300", atMost(12)},
	{"The same by a script that only patches each claim and pod", "s", "Scale", "s/script-3000", "s/script-300", none},
	{"Writes for each of the 3,000 claims", "", "Scale", "writes-each/grow-3000", "", atMost(12)},
	{"Writes when settled, over 36 rounds of statistics", "", "Scale", "writes/settled", "", atMost(0)},

	{"Memory with no policy", "MiB", "Scale", "MiB/idle", "", none},
	{"Memory after growing 300 claims", "MiB", "Scale", "MiB/grow-300", "", none},
	{"Memory after growing 3,000 claims", "MiB", "Scale", "MiB/grow-3000", "", none},
	{"Memory after 100 sets are recreated too", "MiB", "Scale", "MiB/recreate-100", "", none},
	{"Memory after a restart, when settled", "MiB", "Scale", "MiB/settled", "", none},
	{"Memory with 20,000 unrelated pods and Secrets, against none", "MiB", "Scale", "MiB/with-unrelated", "MiB/restarted", atMost(1.1)},
	{"Memory with 500 more sets that no policy targets", "MiB", "Scale", "MiB/with-untargeted", "MiB/with-unrelated", none},

	{"The StatefulSet webhook, called directly: median", "ms", "Scale", "p50-ms/set-webhook", "", none},
	{"The StatefulSet webhook: p99", "ms", "Scale", "p99-ms/set-webhook", "", atMost(10)},
	{"The claim webhook: median", "ms", "Scale", "p50-ms/claim-webhook", "", none},
	{"The claim webhook: p99", "ms", "Scale", "p99-ms/claim-webhook", "", atMost(10)},
	{"An update of a template, against one that leaves them alone: median", "ms", "Scale", "p50-ms/update-with-webhook", "p50-ms/update-without-webhook", none},
	{"Calls of the webhook in 1,000 updates that leave the templates alone", "", "Scale", "calls/update-without-webhook", "", atMost(0)},

	{"A cluster policy settles on 3,000 claims in 300 namespaces, against 1,000 policies", "s", "ClusterPolicy", "s/cluster-3000", "s/single-3000", atMost(2)},
	{"Its writes when settled", "", "ClusterPolicy", "writes/settled", "", atMost(0)},
	{"Calls of a webhook in 2,000 ordinary updates of its sets and claims", "", "ClusterPolicy", "calls/ordinary-updates", "", atMost(0)},
	{"`savings -A` on those claims, with no statistics, against `kubectl get pvc -A`", "s", "ClusterPolicy", "s/savings", "s/get-pvc", atMost(2)},
}
