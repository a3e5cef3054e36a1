package servercmd

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strconv"

	"github.com/spf13/pflag"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/base/memory"
	"github.com/djinn/djinn/internal/bus/daemon"
	"github.com/djinn/djinn/internal/cli"
	"github.com/djinn/djinn/internal/gateway/bonjour"
	"github.com/djinn/djinn/internal/gateway/httpapi"
	"github.com/djinn/djinn/internal/store/host"
	"github.com/djinn/djinn/server"
)

// serveFlags are the flags of serve. Most go straight into config.
type serveFlags struct {
	config                      server.Config
	httpAddr, certFile, keyFile string
}

func (f *serveFlags) declare(flags *pflag.FlagSet) {
	config := &f.config
	flags.Var(cli.Text(&config.Listen, checkListen), "listen", "accept connections at `ADDR` (default :7160, or a free port if that is busy)")
	flags.Var(cli.Text(&config.Advertise, cli.CheckDialable), "advertise", "announce `HOST:PORT` in place of this machine's addresses")
	flags.Var(cli.Duration(&config.AnnounceEvery, 0), "announce-every", "repeat the announcement this often")
	flags.BoolVar(&config.Memory, "memory", false, "keep nothing on disk")
	flags.Var(cli.Size(&config.MaxMemory), "max-memory", "the memory budget, such as 512MiB (default half of the machine's, up to 4GiB)")
	flags.Var(cli.Count(&config.Limits.Connections), "max-connections", "the most open connections (default 16384*)")
	flags.Var(cli.Count(&config.Limits.Calls), "max-calls", "the most calls in progress on one connection (default 16384)")
	flags.Var(cli.Size(&config.Limits.CallMemory), "max-call-memory", "the most bytes that calls in progress hold (default 256MiB*)")
	flags.Var(cli.Count(&config.Limits.Items), "max-items", "the most registered items (default 250000*)")
	flags.Var(cli.Size(&config.Limits.ItemBytes), "max-item-bytes", "the most bytes in all items together (default 256MiB*)")
	flags.Var(cli.Count(&config.Limits.Watches), "max-watches", "the most watches of the registrar (default 32768*)")

	flags.BoolVar(&config.Store.Join, "join", false, "become another member of the group's store, and never create one")
	flags.BoolVar(&config.Store.Off, "no-store", false, "leave the store to other servers")
	flags.Var(cli.Size(&config.Store.MaxBytes), "max-store-bytes", "the most bytes that the store holds (default 1GiB*)")
	flags.Var(cli.Limit(&config.Store.MaxWaiters), "max-store-waiters", "the most blocked calls in the store (default 100000*)")
	flags.Var(cli.Limit(&config.Store.MaxLeases), "max-store-leases", "the most leases in the store (default 1000000*)")

	flags.BoolVar(&config.Bus.NoMulticast, "bus-tcp", false, "exchange bus messages with other servers by TCP alone")
	flags.Var(cli.Size(&config.Bus.Rate), "bus-rate", "the most bytes per second that the bus multicasts (default 32MiB)")
	flags.Var(cli.Size(&config.Bus.KeepBytes), "bus-keep-bytes", "the most bytes of messages kept for slow subscribers (default 64MiB*)")
	flags.Var(cli.Count(&config.Bus.Subscriptions), "max-subscriptions", "the most bus subscriptions (default 16384*)")

	flags.Var(cli.List(&config.Bridge.Import, bonjour.CheckImport), "import", "make items of the Bonjour services of a `TYPE` such as _ipp._tcp, or of \"all\"; repeatable")
	flags.Var(cli.List(&config.Bridge.Export, bonjour.CheckExport), "export", "publish the items of a `TYPE` to Bonjour, as _TYPE._tcp; repeatable")
	flags.Var(cli.Text(&config.DNS.Listen, checkListen), "dns", "answer DNS questions about TYPE.djinn at `ADDR`, such as 127.0.0.1:7153")

	flags.Var(cli.Text(&f.httpAddr, checkHTTPListen), "http", "serve HTTP and the dashboard at `ADDR`, or \"off\" (default 127.0.0.1:7161, or a free port if that is busy)")
	flags.StringVar(&config.HTTP.TokenFile, "http-token-file", "", "let HTTP requests in only with a token from `FILE`, as made by \"djinn token new\"")
	flags.Var(cli.List(&config.HTTP.Hosts, httpapi.CheckHost), "http-host", "accept HTTP requests that call this server `NAME`; repeatable")
	flags.StringVar(&f.certFile, "http-tls-cert", "", "serve HTTPS with the PEM certificate chain in `FILE`")
	flags.StringVar(&f.keyFile, "http-tls-key", "", "the PEM private key of --http-tls-cert is in `FILE`")
}

// serverConfig gives what the flags ask for. It starts nothing, since "config check" calls it too.
func (c *Commands) serverConfig() (server.Config, error) {
	config := c.flags.config
	config.Groups, config.Interfaces, config.Locators = c.Groups, c.Interfaces, c.Locators
	config.NoMulticast, config.State, config.Logger = !c.UsesMulticast(), c.State, c.Logger
	config.Security = server.SecurityConfig{KeyFile: c.Keys.Key, ACLFile: c.Keys.ACL}
	if len(c.Stores) > 0 {
		config.Store.Name = c.Stores[0] // of a spread space, the first is this machine's own
	}
	httpErr := c.flags.fillHTTP(&config.HTTP)
	budget, budgetErr := memory.Resolve(config.MaxMemory)
	config.MaxMemory = int64(budget)
	return config, cmp.Or(budgetErr, daemon.Config{KeepBytes: config.Bus.KeepBytes}.Check(), checkStore(config.Store, config.Memory), httpErr, c.Keys.Check())
}

func checkStore(store server.StoreConfig, inMemory bool) error {
	switch {
	case store.Off && store.Join:
		return fault.Invalidf("--join and --no-store cannot be used together")
	case store.Off:
		return nil
	}
	return host.Check(store.Name, store.Join, inMemory)
}

func (f *serveFlags) fillHTTP(http *server.HTTPConfig) error {
	if f.httpAddr == "off" {
		return nil
	}
	http.Enabled, http.Listen = true, f.httpAddr
	if (f.certFile == "") != (f.keyFile == "") {
		return fault.Invalidf("--http-tls-cert and --http-tls-key go together")
	}
	if f.certFile != "" {
		certificate, err := tls.LoadX509KeyPair(f.certFile, f.keyFile)
		if err != nil {
			return fault.Invalidf("--http-tls-cert %s with --http-tls-key %s: %w", f.certFile, f.keyFile, err)
		}
		http.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
	}
	_, err := httpapi.TokensFor(http.Listen, http.TokenFile)
	return err
}

// checkListen accepts HOST:PORT, where the host may be empty and the port 0.
func checkListen(addr string) error {
	_, port, err := net.SplitHostPort(addr)
	if _, badPort := strconv.ParseUint(port, 10, 16); err != nil || badPort != nil {
		return fmt.Errorf("%q is not HOST:PORT or :PORT", addr)
	}
	return nil
}

func checkHTTPListen(addr string) error {
	if addr != "off" && checkListen(addr) != nil {
		return errors.New(`want HOST:PORT, :PORT or "off"`)
	}
	return nil
}
