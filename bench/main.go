// Bench measures Djinn beside etcd, Valkey, NATS and Avahi, and prints a table.
// Run it from this directory with "go run .". See docs/performance.md.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"maps"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"
)

// figures are the results of one run of a suite, by name.
type figures map[string]float64

// A suite starts fresh servers, and measures them once.
type suite func(b *bench) figures

// A setup is a suite, and the round trip that a relay adds between its clients and its server. With 0 there is no relay.
type setup struct {
	suite     string
	roundTrip time.Duration
}

func (s setup) String() string {
	if s.roundTrip == 0 {
		return s.suite
	}
	return s.suite + "-" + s.roundTrip.String()
}

var suites = map[string]suite{
	"djinn-registry": djinnRegistry, "etcd-registry": etcdRegistry,
	"djinn-large": djinnLarge, "etcd-large": etcdLarge, "djinn-take": djinnTake,
	"djinn-memory": djinnMemory, "djinn-synced": djinnSynced, "djinn-claims": djinnClaims,
	"valkey-memory": valkeyMemory, "valkey-synced": valkeySynced, "jetstream": jetStream,
	"djinn-cluster": djinnCluster, "etcd-cluster": etcdCluster,
	"djinn-bus": djinnBus, "nats": natsCore,
	"djinn-call": djinnCall, "echo": echo,
	"discovery": firstResult, "herd": herd, "idle": idleHosts, "size": sizes,
	"peers-50": djinnPeers(50), "peers-200": djinnPeers(200), "avahi-peers": avahiPeers, "zenoh-peers": zenohPeers, "orphans": orphans,
	"python-djinn": pythonCall("djinn"), "python-grpcio": pythonCall("grpcio"), "python-zenoh": pythonCall("zenoh"), "python-discovery": pythonFirstResult,
}

// runOnce lists the slow suites whose figures are counts, or medians of their own trials.
var runOnce = []string{"discovery", "herd", "idle", "size", "peers-50", "peers-200", "avahi-peers", "zenoh-peers", "orphans", "python-discovery"}

func main() {
	log.SetFlags(log.Ltime)
	if len(os.Args) > 2 && os.Args[1] == roleFlag {
		roles[os.Args[2]](os.Args[3:])
		return
	}
	only := flag.String("only", "", "measure only the rows whose names match this `regexp`")
	runs := flag.Int("runs", 3, "runs of each suite")
	phase := flag.Duration("phase", 2*time.Second, "length of each timed phase")
	chart := flag.String("chart", "", "draw the ratios in this SVG `file`")
	profiles := flag.String("profiles", "", "write the driver's CPU profile of each phase to this `directory`")
	flag.Func("djinn", "measure this `program`, such as an earlier release, and not one built from this tree", func(path string) (err error) {
		built[djinnProgram], err = filepath.Abs(path)
		return err
	})
	flag.Parse()
	pattern, err := regexp.Compile("(?i)" + *only)
	if err != nil || *runs < 1 {
		log.Fatalf("bad -only or -runs: %v", err)
	}
	rows := slices.DeleteFunc(slices.Clone(table), func(r row) bool { return !pattern.MatchString(r.name) })

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	results := measure(ctx, rows, *runs, settings{phase: *phase, profiles: *profiles})
	fmt.Print(render(rows, results))
	if *chart != "" {
		if err := os.WriteFile(*chart, []byte(draw(rows, results)), 0o644); err != nil {
			log.Fatal(err)
		}
	}
	if len(results.failures) > 0 {
		os.Exit(1)
	}
}

// measure takes the suites in turn within each run, so that drift hits both sides alike.
func measure(ctx context.Context, rows []row, runs int, s settings) results {
	var needed []setup
	for _, r := range rows {
		for _, source := range []source{r.ours, r.theirs} {
			if source.suite != "" && !slices.Contains(needed, source.setup) {
				needed = append(needed, source.setup)
			}
		}
	}
	r := results{samples: map[source][]float64{}, failures: map[setup]error{}}
	for run := range runs {
		for _, which := range needed {
			if r.failures[which] != nil || ctx.Err() != nil || run > 0 && slices.Contains(runOnce, which.suite) {
				continue
			}
			began := time.Now()
			got, err := runSuite(ctx, s, which)
			if err != nil {
				r.failures[which] = err
				maps.DeleteFunc(r.samples, func(s source, _ []float64) bool { return s.setup == which })
				log.Printf("%s failed: %v", which, err)
				continue
			}
			log.Printf("run %d of %s took %.0fs: %v", run+1, which, time.Since(began).Seconds(), got)
			for figure, value := range got {
				r.samples[source{which, figure}] = append(r.samples[source{which, figure}], value)
			}
		}
	}
	return r
}

func medians(samples map[string][]float64) figures {
	f := figures{}
	for name, values := range samples {
		f[name] = quantile(values, 0.5)
	}
	return f
}

func (f figures) String() string {
	var words []string
	for _, name := range slices.Sorted(maps.Keys(f)) {
		words = append(words, name+"="+number(f[name]))
	}
	return strings.Join(words, " ")
}
