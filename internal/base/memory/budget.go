// Package memory holds a server's memory budget: its default for the machine,
// the limits that follow from it, and the Go runtime's part in keeping to it.
package memory

import (
	"math"
	"math/bits"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/dustin/go-humanize"

	"github.com/djinn/djinn/internal/base/fault"
)

// A Budget is the resident size that a server keeps within, in bytes.
type Budget int64

const (
	// Least leaves room for the program itself and a few of the largest messages.
	Least Budget = 128 << 20
	// Full is the largest default, and the budget at which limits are stated.
	Full Budget = 4 << 30

	// A 32-bit process has 2 to 3 GiB of addresses, and its heap does not pack them tightly.
	default32Bit Budget = 1 << 30
	most32Bit    Budget = math.MaxInt32
)

func (b Budget) String() string { return humanize.IBytes(uint64(max(b, 0))) }

// Resolve checks a budget that a user gave, or returns this machine's default for zero.
func Resolve(bytes int64) (Budget, error) {
	switch b := Budget(bytes); {
	case b == 0:
		// Either is 0 if there is no such limit, or no way to read it.
		machine, _ := memlimit.FromSystem()
		container, _ := memlimit.FromCgroup()
		return defaultFor(machine, container, bits.UintSize), nil
	case b < Least:
		return 0, fault.Invalidf("a memory budget of %d bytes is too small: the least is %v", bytes, Least)
	case bits.UintSize == 32 && b > most32Bit:
		return 0, fault.Invalidf("a memory budget of %v is too large: a 32-bit program has less than 2 GiB", b)
	default:
		return b, nil
	}
}

// defaultFor leaves half of a machine to other programs, and a tenth of a container to the kernel.
func defaultFor(machine, container uint64, wordBits int) Budget {
	b := uint64(Full)
	if wordBits == 32 {
		b = uint64(default32Bit)
	}
	if machine > 0 {
		b = min(b, machine/2)
	}
	if container > 0 {
		b = min(b, container-container/10)
	}
	return max(Budget(b>>20<<20), Least)
}

// Scale returns the limit that is atFull under the budget [Full], in proportion to b.
func (b Budget) Scale(atFull int) int {
	return int(min(float64(atFull)*float64(b)/float64(Full), math.MaxInt/2))
}
