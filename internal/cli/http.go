package cli

import (
	"crypto/tls"
	"errors"

	"github.com/spf13/pflag"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/gateway/httpapi"
	"github.com/djinn/djinn/server"
)

func init() { serveFlags = append(serveFlags, httpFlags) }

func httpFlags(_ *app, flags *pflag.FlagSet, config *server.Config) func() error {
	var addr, certFile, keyFile string
	http := &config.HTTP
	flags.Var(&textValue{&addr, checkHTTPListen}, "http", "serve HTTP and the dashboard at `ADDR`, or \"off\" (default 127.0.0.1:7161, or a free port if that is busy)")
	flags.StringVar(&http.TokenFile, "http-token-file", "", "let HTTP requests in only with a token from `FILE`, as made by \"djinn token new\"")
	flags.Var(&listValue{&http.Hosts, httpapi.CheckHost}, "http-host", "accept HTTP requests that call this server `NAME`; repeatable")
	flags.StringVar(&certFile, "http-tls-cert", "", "serve HTTPS with the PEM certificate chain in `FILE`")
	flags.StringVar(&keyFile, "http-tls-key", "", "the PEM private key of --http-tls-cert is in `FILE`")
	return func() error {
		if addr == "off" {
			return nil
		}
		http.Enabled, http.Listen = true, addr
		if (certFile == "") != (keyFile == "") {
			return fault.Invalidf("--http-tls-cert and --http-tls-key go together")
		}
		if certFile != "" {
			certificate, err := tls.LoadX509KeyPair(certFile, keyFile)
			if err != nil {
				return fault.Invalidf("--http-tls-cert %s with --http-tls-key %s: %w", certFile, keyFile, err)
			}
			http.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
		}
		_, err := httpapi.TokensFor(http.Listen, http.TokenFile)
		return err
	}
}

func checkHTTPListen(addr string) error {
	if addr != "off" && checkListen(addr) != nil {
		return errors.New(`want HOST:PORT, :PORT or "off"`)
	}
	return nil
}
