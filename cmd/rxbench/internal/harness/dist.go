package harness

import (
	"math"
	"math/rand/v2"
)

// Dist is how sizes vary around Pass.Size. Zero is Constant.
type Dist string

// The distributions.
const (
	Constant  Dist = "fixed"
	Uniform   Dist = "uniform"    // from 0 to twice the size
	LogNormal Dist = "log-normal" // the size is the median
	Bursts    Dist = "bursts"     // the size, with rare runs of large messages
)

// Dists lists them all.
var Dists = []Dist{Constant, Uniform, LogNormal, Bursts}

const (
	cycle       = 4096
	largestDraw = 64 << 20 // a pool's default MaxSize
	sigma       = 1.5
	burstEvery  = 1024
	burstLength = 4
	burstFactor = 256
)

// Sizes is the cycle of sizes that a seat sends. Its length is a power of two.
func (p Pass) Sizes(seat int) []int {
	if p.Dist == "" || p.Dist == Constant {
		return []int{p.Size}
	}
	random := rand.New(rand.NewPCG(uint64(p.Seed), uint64(seat+1)))
	sizes := make([]int, cycle)
	burst := 0
	for i := range sizes {
		size := p.Size
		switch p.Dist {
		case Uniform:
			size = random.IntN(2*size + 1)
		case LogNormal:
			size = int(min(float64(size)*math.Exp(sigma*random.NormFloat64()), largestDraw))
		case Bursts:
			if i%burstEvery == 0 {
				burst = i + random.IntN(burstEvery-burstLength)
			}
			if i >= burst && i < burst+burstLength {
				size *= burstFactor
			}
		}
		sizes[i] = min(size, largestDraw)
	}
	return sizes
}
