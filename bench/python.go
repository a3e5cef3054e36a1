package main

import (
	"fmt"
	"log"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

var pythonEnvironment = program{name: "venv"}

// python returns the interpreter of a virtual environment in bin/, which has the peers and this tree's Djinn.
func (b *bench) python() string {
	if built[pythonEnvironment] == "" {
		log.Print("installing the Python packages")
		venv, err := filepath.Abs(filepath.Join("bin", pythonEnvironment.name))
		b.check(err)
		python := filepath.Join(venv, "bin", "python")
		b.output(exec.CommandContext(b.ctx, "python3", "-m", "venv", venv))
		b.output(exec.CommandContext(b.ctx, python, "-m", "pip", "install", "--requirement", "python/requirements.txt", ".."))
		built[pythonEnvironment] = python
	}
	return built[pythonEnvironment]
}

// pythonCall measures calls between two Python processes. The system is one that call.py knows.
func pythonCall(system string) suite {
	return func(b *bench) figures {
		python, addr := b.python(), b.freeAddr()
		script := []string{"DJINN_STATE=" + b.state(), "DJINN_TIMEOUT=30s", python, "python/call.py", system, addr}
		if system == "djinn" {
			b.serve(addr, "--memory")
		}
		b.start("env", script...)
		b.awaitPort(addr)
		caller := exec.CommandContext(b.ctx, "env", append(script, fmt.Sprint(b.phase.Seconds()))...)
		caller.Env = plainEnvironment()
		return figures{"p50": b.parse(strings.TrimSpace(b.output(caller)))}
	}
}

// pythonFirstResult times new Python processes, each from its import until it has a printer's address.
func pythonFirstResult(b *bench) figures {
	python, binary := b.python(), b.build(djinnProgram)
	l := b.lan("server", "printer", "client")
	l.start("server", binary, "serve")
	l.start("printer", binary, "register", "printer", "--port", "631")
	l.start("printer", python, "python/first.py", "publish")
	b.sleep(12 * time.Second) // the announcements and the registrar's warm-up end

	took := map[string][]float64{}
	for range 7 {
		for _, way := range []string{"djinn", "browse", "resolve"} {
			b.sleep(1100 * time.Millisecond) // A responder multicasts a record at most once a second.
			ms, addr, _ := strings.Cut(strings.TrimSpace(l.run("on", "client", python, "python/first.py", way)), " ")
			b.expect(strings.HasSuffix(addr, ":631"), "the printer's address")
			took[way] = append(took[way], b.parse(ms))
		}
	}
	return medians(took)
}
