package server

import (
	"log/slog"
	"time"
)

// Config sets up a [Server]. The zero value serves the group "public" on every
// eligible interface. No DJINN_ variable is read.
type Config struct {
	// Groups defaults to "public".
	Groups []string
	// Interfaces holds patterns, such as "eth*". With "lo" alone, everything stays on this machine.
	Interfaces []string
	// Locators names other servers of the group that multicast does not reach.
	Locators []string
	// NoMulticast leaves the server to be found by locator alone.
	NoMulticast bool
	// Listen is "HOST:PORT" or ":PORT". The default is port 7160, or a free one if that is busy.
	Listen string
	// Advertise is a HOST:PORT to give out in place of the host's own addresses.
	Advertise string
	// AnnounceEvery repeats the multicast announcement. Zero announces only at start and on changes.
	AnnounceEvery time.Duration
	// State is the directory for identity and data. The default is the user's state directory.
	State string
	// Memory keeps everything in memory, and writes nothing to State.
	Memory bool
	// MaxMemory is the server's memory budget in bytes, at least 128 MiB. Each limit that is
	// left at zero is in proportion to it, and is documented as it is at 4 GiB. The default is
	// the least of 4 GiB (1 GiB in a 32-bit program), half of the machine's memory and nine tenths of
	// its container's. The Go runtime's own memory limit is left to the embedding program.
	MaxMemory int64
	// Logger defaults to [slog.Default].
	Logger *slog.Logger

	Limits   Limits
	Security SecurityConfig
	Store    StoreConfig
	Bus      BusConfig
	Bridge   BridgeConfig
	DNS      DNSConfig
	HTTP     HTTPConfig
}

// Limits caps what clients may ask of a server. Zero gives the default, which follows [Config.MaxMemory].
type Limits struct {
	// Connections defaults to 16,384.
	Connections int
	// Calls caps the calls and streams open on one connection. The default is 16,384.
	Calls int
	// CallMemory caps the bytes that the arguments of open calls hold. The default is 256 MiB.
	CallMemory int
	// Items defaults to 250,000.
	Items int
	// ItemBytes caps the encoded size of all items. The default is 256 MiB.
	ItemBytes int
	// Watches defaults to 32,768.
	Watches int
}
