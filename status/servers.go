package status

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/discovery"
	"github.com/djinn/djinn/internal/base/collect"
	"github.com/djinn/djinn/internal/base/network"
	"github.com/djinn/djinn/internal/lookup/catalog"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/remote"
)

const (
	// answerTime is how long each question may take.
	answerTime = 3 * time.Second
	// maxSkew is how far a server's clock may be from this machine's. It is more than answerTime, which adds to it.
	maxSkew = 5 * time.Second
	// nearlyFull is the percentage of a registrar's limit from which it is a problem.
	nearlyFull = 90
)

// A survey is a report being made.
type survey struct {
	node *djinn.Node
	Report
}

func (s *survey) problem(detail, remedy string) {
	if p := (Problem{detail, remedy}); !slices.Contains(s.Problems, p) {
		s.Problems = append(s.Problems, p)
	}
}

func (s *survey) note(format string, args ...any) {
	s.Notes = append(s.Notes, fmt.Sprintf(format, args...))
}

func (s *survey) now(ctx context.Context) time.Time {
	return network.From(s.node.Context(ctx)).WallClock()
}

func (s *survey) askServers(ctx context.Context, registrars []discovery.Registrar) {
	ctx, cancel := context.WithTimeout(ctx, answerTime)
	defer cancel()
	registrars = slices.SortedFunc(slices.Values(registrars), func(a, b discovery.Registrar) int {
		return cmp.Or(cmp.Compare(a.Host, b.Host), cmp.Compare(a.Addr, b.Addr))
	})
	now := s.now(ctx)
	abouts, errs := make([]catalog.About, len(registrars)), make([]error, len(registrars))
	var asking sync.WaitGroup
	for i, r := range registrars {
		asking.Go(func() {
			abouts[i], errs[i] = remote.Call[catalog.About](ctx, r.Conn.Service(catalog.Service), catalog.MethodAbout, nil)
		})
	}
	asking.Wait()

	var versions []string
	for i, r := range registrars {
		server := Server{ID: r.ID, Host: r.Host, Addr: r.Addr}
		switch about, err := abouts[i], errs[i]; {
		case errors.Is(err, remote.ErrNoMethod):
			s.problem(fmt.Sprintf("the server on %s runs an older Djinn, which keeps no history", r.Host), "upgrade it; its data stays as it is")
		case err != nil:
			s.problem(fmt.Sprintf("the server on %s does not answer: %v", r.Host, err), "see its log, and restart it if it hangs")
		default:
			server.Version, server.Started = catalog.CleanDetail(about.Version), now.Add(-about.Uptime).Round(time.Second).UTC()
			versions = append(versions, server.Version)
			s.judgeServer(r.Host, about, now)
		}
		s.Servers = append(s.Servers, server)
	}
	if versions = collect.Distinct(versions); len(versions) > 1 {
		s.problem("the servers run different versions: "+strings.Join(versions, ", "), "upgrade the older ones, one at a time")
	}
}

func (s *survey) judgeServer(host string, about catalog.About, now time.Time) {
	if skew := time.Unix(0, about.Now).Sub(now); skew.Abs() > maxSkew {
		way := "ahead of"
		if skew < 0 {
			way = "behind"
		}
		s.problem(fmt.Sprintf("the clock on %s is %v %s this machine's", host, skew.Abs().Round(time.Second), way),
			"set the one that is wrong, as by NTP, so that logs and histories agree")
	}
	if about.PercentFull >= nearlyFull {
		s.problem(fmt.Sprintf("the server on %s is at %d%% of its limit for services", host, about.PercentFull),
			"raise its --max-items, --max-item-bytes or --max-memory, or see what fills it with 'djinn browse'")
	}
	if about.DiskError != "" {
		s.problem(fmt.Sprintf("the server on %s cannot save its history: %s", host, catalog.CleanDetail(about.DiskError)),
			"make room on its disk, and it goes on without a restart")
	}
}

// probe dials the servers that are listed and not in reach, to tell one that hangs from one that this node does not look for.
func (s *survey) probe(ctx context.Context, servers []lookup.Item) {
	ctx, cancel := context.WithTimeout(s.node.Context(ctx), answerTime)
	defer cancel()
	errs := make([]error, len(servers))
	var dialling sync.WaitGroup
	for i, server := range servers {
		dialling.Go(func() {
			var conn *remote.Conn
			if conn, errs[i] = remote.Dial(ctx, server.Addrs("")...); errs[i] == nil {
				defer conn.Close()
				errs[i] = conn.Ping(ctx)
			}
		})
	}
	dialling.Wait()
	for i, server := range servers {
		if errs[i] == nil {
			s.note("a server on %s is listed and answers, but this machine has not joined it", server.Name)
		} else {
			s.problem(fmt.Sprintf("the server on %s is listed, but does not answer this machine", server.Name),
				"see its log, and restart it if it hangs; if it runs well, 'djinn doctor' says why it is not reached")
		}
	}
}
