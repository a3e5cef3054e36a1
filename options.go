package djinn

import (
	"cmp"
	"log/slog"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/djinn/djinn/internal/base/duration"
	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/remote"
)

// An Option changes how a node joins. It beats the variable that its comment names.
type Option func(*settings)

type settings struct {
	groups, locators, interfaces, stores  []string
	multicast, noPeers, ignoreEnvironment bool
	state                                 string
	timeout                               time.Duration
	logger                                *slog.Logger
	securitySettings
}

// Group names the groups to join (DJINN_GROUP). The default is "public".
func Group(names ...string) Option {
	return func(s *settings) { s.groups = append(s.groups, names...) }
}

// Locator names servers as HOST or HOST:PORT (DJINN_LOCATOR), and turns multicast off.
func Locator(addrs ...string) Option {
	return func(s *settings) { s.locators = append(s.locators, addrs...) }
}

// Multicast keeps multicast on beside locators (DJINN_MULTICAST).
func Multicast() Option { return func(s *settings) { s.multicast = true } }

// NoPeers keeps the node out of peer lookup (DJINN_NO_PEERS). Without a server it
// then finds nothing, and opens no port to answer for its items.
func NoPeers() Option { return func(s *settings) { s.noPeers = true } }

// Interfaces limits the node to interfaces that match a pattern, such as "eth*"
// (DJINN_IFACE). With "lo" alone, everything stays on this machine.
func Interfaces(patterns ...string) Option {
	return func(s *settings) { s.interfaces = append(s.interfaces, patterns...) }
}

// State names the directory that keeps the node's identity (DJINN_STATE).
func State(dir string) Option { return func(s *settings) { s.state = dir } }

// Store names the store to use, by name or ID (DJINN_STORE). The default is
// "default". Several make the rows of a spread space.
func Store(names ...string) Option {
	return func(s *settings) { s.stores = append(s.stores, names...) }
}

// Timeout sets how long one-shot work looks for a server or service (DJINN_TIMEOUT).
// The default is 2 s.
func Timeout(d time.Duration) Option { return func(s *settings) { s.timeout = d } }

// Logger sets where the node logs. The default is [slog.Default].
func Logger(logger *slog.Logger) Option { return func(s *settings) { s.logger = logger } }

// IgnoreEnvironment makes the node disregard every DJINN_ variable.
func IgnoreEnvironment() Option { return func(s *settings) { s.ignoreEnvironment = true } }

// Handler offers methods as the service of an item given to Register. It is [lookup.Handler].
func Handler(methods ...remote.Methods) lookup.RegisterOption { return lookup.Handler(methods...) }

func newSettings(options []Option) (s settings, err error) {
	for _, option := range options {
		option(&s)
	}
	s.logger = cmp.Or(s.logger, slog.Default())
	s.state = cmp.Or(s.state, s.variable("DJINN_STATE"))
	for name, list := range map[string]*[]string{
		"DJINN_GROUP": &s.groups, "DJINN_LOCATOR": &s.locators, "DJINN_IFACE": &s.interfaces, "DJINN_STORE": &s.stores,
	} {
		if len(*list) > 0 {
			continue
		}
		for element := range strings.SplitSeq(s.variable(name), ",") {
			if element = strings.TrimSpace(element); element != "" {
				*list = append(*list, element)
			}
		}
	}
	for name, on := range map[string]*bool{"DJINN_MULTICAST": &s.multicast, "DJINN_NO_PEERS": &s.noPeers} {
		if text := s.variable(name); text != "" && !*on {
			if *on, err = strconv.ParseBool(text); err != nil {
				return s, fault.Invalidf("%s=%q: want true or false", name, text)
			}
		}
	}
	if text := s.variable("DJINN_TIMEOUT"); text != "" && s.timeout == 0 {
		var ok bool
		if s.timeout, ok = duration.Parse(text); !ok || s.timeout < 0 {
			return s, fault.Invalidf("DJINN_TIMEOUT=%q: want a duration such as 5s", text)
		}
	}
	return s, nil
}

func (s *settings) variable(name string) string {
	if s.ignoreEnvironment {
		return ""
	}
	return os.Getenv(name)
}
