package main

import (
	"bufio"
	"bytes"
	"cmp"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

const labScript = "../scripts/lab.sh"

var avahiBrowse = []string{"avahi-browse", "--resolve", "--parsable", "--terminate", "_ipp._tcp"}

// A lan is hosts in network namespaces of their own. Making one needs root.
type lan struct {
	b    *bench
	name string
}

func (b *bench) lan(hosts ...string) lan {
	l := lan{b, fmt.Sprint("bench", os.Getpid())}
	b.cleanup(func() {
		if output, err := exec.Command(labScript, l.name, "down").CombinedOutput(); err != nil {
			log.Printf("removing the lab: %v: %s", err, output)
		}
	})
	l.run(append([]string{"up"}, hosts...)...)
	return l
}

func (l lan) run(args ...string) string {
	cmd := exec.CommandContext(l.b.ctx, labScript, append([]string{l.name}, args...)...)
	cmd.Env = plainEnvironment()
	return l.b.output(cmd)
}

func (l lan) start(host string, command ...string) *process {
	return l.b.start(labScript, append([]string{l.name, "on", host}, command...)...)
}

// time returns the milliseconds until a command prints a line that has marker, and until it exits, and the number of such lines.
func (l lan) time(host, marker string, command ...string) (first, exit float64, lines int) {
	// The command inherits line buffering, and the start of stdbuf is not timed.
	fields := strings.Fields(l.run(append([]string{"on", host, "stdbuf", "-oL", l.b.self(), roleFlag, "time", marker}, command...)...))
	return l.b.parse(fields[0]), l.b.parse(fields[1]), int(l.b.parse(fields[2]))
}

func timeCommand(args []string) {
	marker, cmd := args[0], exec.Command(args[1], args[2:]...)
	cmd.Stderr = os.Stderr
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		log.Fatal(err)
	}
	began := time.Now()
	if err := cmd.Start(); err != nil {
		log.Fatal(err)
	}
	var first time.Duration
	count := 0
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		if strings.Contains(lines.Text(), marker) {
			first, count = cmp.Or(first, time.Since(began)), count+1
		}
	}
	if err := cmd.Wait(); err != nil && count > 0 {
		log.Fatalf("%v: %v", cmd, err)
	}
	fmt.Println(first.Seconds()*1000, time.Since(began).Seconds()*1000, count)
}

// firstResult finds a printer's address from three hosts. Avahi's first search on each has an empty cache.
func firstResult(b *bench) figures {
	binary := b.build(djinnProgram)
	l := b.lan("server", "printer")
	l.start("server", binary, "serve")
	l.start("printer", binary, "register", "printer", "--port", "631")
	l.run("avahi", "printer")
	l.start("printer", "avahi-publish", "--service", "Printer", "_ipp._tcp", "631")
	b.sleep(10 * time.Second) // Avahi's announcements and the registrar's warm-up end

	took := map[string][]float64{}
	search := func(figure, host, marker string, command ...string) {
		first, exit, found := l.time(host, marker, command...)
		b.expect(found > 0, "no printer")
		took[figure], took[figure+"Exit"] = append(took[figure], first), append(took[figure+"Exit"], exit)
	}
	for _, host := range numbered("client", 3) {
		l.run("up", host)
		l.run("avahi", host)
		b.sleep(2 * time.Second)
		search("avahiCold", host, ";631;", avahiBrowse...)
		for range 7 {
			search("djinn", host, ":631", binary, "find", "printer", "--addr")
			search("avahiWarm", host, ";631;", avahiBrowse...)
		}
	}
	return medians(took)
}

// idleHosts counts the multicast datagrams that a bystander hears from a server and 100 registered hosts.
func idleHosts(b *bench) figures {
	// By then the pause between questions has grown to its most, a minute.
	const size, settling, window = 100, 70 * time.Second, 70 * time.Second
	binary, hosts := b.build(djinnProgram), []string{"bystander", "server"}
	for i := range size {
		hosts = append(hosts, fmt.Sprint("host", i))
	}
	l, capture := b.lan(hosts...), filepath.Join(b.tempDir(), "capture")
	l.start("bystander", "sh", "-c", `exec tcpdump -Z root -i lan0 -lnq 'udp and multicast' >"$0"`, capture)
	l.start("server", binary, "serve")
	for _, host := range hosts[2:] {
		l.start(host, binary, "register", "sensor", "--port", "80")
	}
	b.sleep(settling)
	b.expect(strings.Count(l.run("on", "server", binary, "find", "sensor", "--addr"), "\n") == size, "the number of hosts")
	heard := func() float64 {
		lines, err := os.ReadFile(capture)
		b.check(err)
		return float64(bytes.Count(lines, []byte("\n")))
	}
	before := heard()
	b.expect(before >= size, "the datagrams heard at the start")
	b.sleep(window)
	return figures{"packets": (heard() - before) / size / window.Minutes()}
}
