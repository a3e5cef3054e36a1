package main

import (
	"bytes"
	"fmt"
	"log"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/djinn/djinn"
)

// Programs that are built from source: Djinn's in its own module, and the peers' in this one.
var (
	djinnProgram  = program{"djinn", "..", "./cmd/djinn"}
	deviceProgram = program{"lamp", "..", "./examples/office/lamp"}
	etcdProgram   = program{"etcd", ".", "go.etcd.io/etcd/server/v3"}
	natsProgram   = program{"nats-server", ".", "github.com/nats-io/nats-server/v2"}
)

type program struct{ name, module, pkg string }

var built = map[program]string{}

// build returns the path of a static, stripped binary in bin/.
func (b *bench) build(p program) string {
	if built[p] == "" {
		log.Printf("building %s", p.name)
		path, err := filepath.Abs(filepath.Join("bin", p.name))
		b.check(err)
		cmd := exec.CommandContext(b.ctx, "go", "build", "-trimpath", "-ldflags=-s -w", "-o", path, p.pkg)
		cmd.Dir, cmd.Env = p.module, append(os.Environ(), "CGO_ENABLED=0")
		b.output(cmd)
		built[p] = path
	}
	return built[p]
}

func (b *bench) output(cmd *exec.Cmd) string {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		b.check(fmt.Errorf("%v: %w: %s", cmd, err, &stderr))
	}
	return string(out)
}

// A process is a server, killed when the run ends.
type process struct {
	b   *bench
	cmd *exec.Cmd
	dir string // of its data
}

// plainEnvironment leaves out the user's settings for what is measured.
func plainEnvironment() (env []string) {
	for _, variable := range os.Environ() {
		if !slices.ContainsFunc([]string{"DJINN_", "ETCD_", "GOGC=", "GOMEMLIMIT="}, func(prefix string) bool { return strings.HasPrefix(variable, prefix) }) {
			env = append(env, variable)
		}
	}
	return env
}

func (b *bench) start(path string, args ...string) *process {
	cmd := exec.Command(path, args...)
	cmd.Env = append(plainEnvironment(), b.serverEnv...)
	b.check(cmd.Start())
	p := &process{b: b, cmd: cmd}
	b.cleanup(p.kill)
	return p
}

func (p *process) kill() {
	// Both fail only if the process has been killed already.
	_ = p.cmd.Process.Signal(syscall.SIGKILL)
	_ = p.cmd.Wait()
}

func (p *process) proc(file string) string {
	data, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", p.cmd.Process.Pid, file))
	p.b.check(err)
	return string(data)
}

func (b *bench) parse(text string) float64 {
	v, err := strconv.ParseFloat(text, 64)
	b.check(err)
	return v
}

// resident is in MiB.
func (p *process) resident() float64 { return p.memory(1) }

// anonymous leaves out of resident the pages of mapped files, which the kernel can take back.
func (p *process) anonymous() float64 { return p.memory(1) - p.memory(2) }

func (p *process) memory(statmField int) float64 {
	return p.b.parse(strings.Fields(p.proc("statm"))[statmField]) * float64(os.Getpagesize()) / (1 << 20)
}

// cpu is the time used, in the hundredths of a second that Linux reports.
func (p *process) cpu() float64 {
	_, rest, _ := strings.Cut(p.proc("stat"), ") ")
	fields := strings.Fields(rest)
	return p.b.parse(fields[11]) + p.b.parse(fields[12])
}

// files returns a function that names the files of p's data that match pattern.
func (p *process) files(pattern string) func() string {
	return func() string {
		paths, err := filepath.Glob(filepath.Join(p.dir, pattern))
		p.b.check(err)
		return strings.Join(paths, " ")
	}
}

// lastPort counts from below the ephemeral ports. One of those could be given
// out twice, or to an outgoing connection, before its server listens on it.
var lastPort = 20_000

func (b *bench) freeAddr() (addr string) {
	b.until(func() error {
		lastPort++
		addr = fmt.Sprint("127.0.0.1:", lastPort)
		listener, err := net.Listen("tcp", addr)
		if err != nil {
			return err
		}
		return listener.Close()
	})
	return addr
}

func (b *bench) awaitPort(addr string) {
	b.until(func() error {
		conn, err := net.Dial("tcp", addr)
		if err == nil {
			conn.Close()
		}
		return err
	})
}

// serve starts Djinn at addr, with multicast off.
func (b *bench) serve(addr string, flags ...string) *process {
	dir := b.tempDir()
	p := b.start(b.build(djinnProgram), append([]string{
		"serve", "--iface", "lo", "--listen", addr, "--locator", addr, "--http", "off", "--state", dir,
	}, flags...)...)
	p.dir = dir
	b.awaitPort(addr)
	return p
}

// serveOne starts Djinn, and returns it with the address at which clients reach it.
func (b *bench) serveOne(flags ...string) (addr string, server *process) {
	addr = b.freeAddr()
	server = b.serve(addr, flags...)
	return b.reach(addr), server
}

func (b *bench) join(addrs ...string) *djinn.Node {
	node, err := djinn.Join(b.ctx, djinn.IgnoreEnvironment(), djinn.Interfaces("lo"), djinn.Locator(addrs...),
		djinn.State(b.state()), djinn.Logger(slog.New(slog.DiscardHandler)))
	b.check(err)
	b.cleanup(func() { node.Close() })
	return node
}

// state is the state directory of the run's nodes.
func (b *bench) state() string {
	if b.stateDir == "" {
		b.stateDir = b.tempDir()
	}
	return b.stateDir
}

// roleFlag makes this program one of the helpers in roles.
const roleFlag = "-role"

var roles = map[string]func(args []string){"echo": serveEcho, "service": serveCalls, "time": timeCommand, "rack": runRack, "relay": serveRelay}

func (b *bench) self() string {
	path, err := os.Executable()
	b.check(err)
	return path
}
