package lookupcmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/djinn/djinn/internal/base/network"
	"github.com/djinn/djinn/internal/cli"
	"github.com/djinn/djinn/internal/cli/health"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/tuple"
)

// A service is one thing to register, from a command line or from a file.
type service struct {
	serviceSettings
	attributes []tuple.Tuple
}

// serviceSettings are all of a service but its attributes.
type serviceSettings struct {
	typ, name, id            string
	protocol, advertise      string
	port                     uint16
	lease                    time.Duration
	checks, checkCommands    []string
	checkEvery, checkTimeout time.Duration
	checkTrust               health.Trust
	// dir is where checkCommands run, if not here.
	dir string
}

// declare declares the flags that describe a service, which are also its keys in a file.
func (s *serviceSettings) declare(flags *pflag.FlagSet) {
	flags.StringVar(&s.name, "name", "", "the `NAME` that people see, and that keeps the ID stable (default: the host's)")
	flags.Var(cli.Port(&s.port), "port", "the `PORT` at which the service listens on this machine")
	flags.StringVar(&s.protocol, "protocol", "tcp", "the `PROTOCOL` spoken there, such as udp or http")
	flags.Var(cli.Text(&s.advertise, cli.CheckDialable), "advertise", "give out `HOST:PORT` in place of this machine's addresses")
	flags.Var(cli.Text(&s.id, checkID), "id", "use this `UUID` as the ID")
	flags.Var(cli.Lease(&s.lease, 0), "lease", "how long the item outlasts a silent holder (default 10s)")
	flags.StringArrayVar(&s.checks, "check", nil, "stay registered only while the port accepts, or a GET succeeds: `tcp|URL`; repeatable")
	flags.StringArrayVar(&s.checkCommands, "check-cmd", nil, "stay registered only while this shell `COMMAND` exits with 0; repeatable")
	flags.Var(cli.Duration(&s.checkEvery, health.DefaultInterval), "check-every", "the pause between checks")
	flags.Var(cli.Duration(&s.checkTimeout, health.DefaultTimeout), "check-timeout", "how long a check may take")
	flags.StringVar(&s.checkTrust.CAFile, "check-ca", "", "trust the certificates in this PEM `FILE` for an https:// check")
	flags.BoolVar(&s.checkTrust.Insecure, "check-insecure", false, "accept any certificate in an https:// check")
}

func checkID(text string) error {
	_, err := parseID(text)
	return err
}

func checkHealthTarget(text string) error {
	if _, err := health.HTTP(text, health.Trust{}); err != nil && text != "tcp" {
		return fmt.Errorf("check %q is neither tcp nor an http:// or https:// URL; a command goes in check-cmd", text)
	}
	return nil
}

// validate reports what no single flag can, with the key that is most at fault.
func (s service) validate() (key string, err error) {
	for _, target := range s.checks {
		if err := checkHealthTarget(target); err != nil {
			return "check", err
		}
	}
	for _, script := range s.checkCommands {
		if script = strings.TrimSpace(script); script == "" || script[0] == '-' {
			return "check-cmd", fmt.Errorf("check-cmd %q is no command: give each command whole, with its arguments, as one text", script)
		}
	}
	isHTTPS := func(target string) bool { return strings.HasPrefix(strings.ToLower(target), "https://") }
	switch {
	case slices.Contains(s.checks, "tcp") && s.port == 0 && s.advertise == "":
		return "check", errors.New("a tcp check needs a port, or an address to advertise")
	case s.checkEvery == 0:
		return "check-every", errors.New("check-every must be more than 0")
	case s.checkTimeout == 0:
		return "check-timeout", errors.New("check-timeout must be more than 0")
	case s.checkTrust.Insecure && s.checkTrust.CAFile != "":
		return "check-insecure", errors.New("check-insecure cannot go with check-ca")
	case s.checkTrust != health.Trust{} && !slices.ContainsFunc(s.checks, isHTTPS):
		return "check", errors.New("check-ca and check-insecure need a check with an https:// URL")
	}
	if _, err := s.checkTrust.Config(); err != nil {
		return "check-ca", err
	}
	if err := lookup.Type(s.typ).Err(); err != nil {
		return "type", err
	}
	return "", s.item(context.Background()).Validate()
}

// identity is the same for two services exactly when they get the same ID.
func (s service) identity() string {
	if id, err := parseID(s.id); err == nil {
		return id.String()
	}
	if s.name != "" {
		return fmt.Sprintf("%s %q", s.typ, s.name)
	}
	if s.advertise != "" {
		return s.typ + " at " + s.advertise
	}
	return fmt.Sprintf("%s on port %d", s.typ, s.port)
}

// label names the service in messages.
func (s service) label() string { return cmp.Or(s.name, s.typ) }

func (s service) item(ctx context.Context) lookup.Item {
	item := lookup.Item{Types: []string{s.typ}, Name: s.name, Attributes: s.attributes}
	item.ID, _ = parseID(s.id) // zero if there is none
	if s.advertise != "" {
		item.Endpoints = []lookup.Endpoint{{Protocol: s.protocol, Addr: s.advertise}}
	} else if s.port == 0 && s.name == "" {
		// Left without a name, a second holder would get a random ID and not be refused.
		item.Name = network.From(ctx).Hostname()
	}
	return item
}

func (s service) options() (options []lookup.RegisterOption) {
	if s.port != 0 && s.advertise == "" {
		options = append(options, lookup.Port(s.protocol, int(s.port)))
	}
	return options
}
