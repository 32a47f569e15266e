package sink

import (
	"math/rand/v2"

	"stowage.dev/stowage/internal/mover/tree"
)

const (
	// minBlockSize is a database's page. Each scattered write makes a pass copy a whole block.
	minBlockSize = 8 << 10
	// maxBlocks makes the sums take 16 MiB, until blocks are as large as chunks.
	maxBlocks = 1 << 20
)

type sum = tree.Sum

var seed = tree.Seed(rand.Uint64())

func sumOf(content []byte) sum { return seed.Sum(content) }

func BlockSizeFor(totalBytes int64) int64 {
	size := int64(minBlockSize)
	for size < ChunkSize && totalBytes/size > maxBlocks {
		size *= 2
	}
	return size
}
