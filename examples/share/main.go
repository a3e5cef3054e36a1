// Share shows who else on the LAN is running it, and lets you chat and send files. It needs no server.
package main

import (
	"bufio"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/djinn/djinn"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/remote"
)

const help = "Type to chat, or /who, /send NAME FILE, /accept N [FILE], /reject N. Ctrl-D quits."

// Names and text come from strangers. These match what could steer a terminal, and what a file's name is better without.
var (
	unprintable = regexp.MustCompile(`[^\pL\pM\pN\pP\pS\p{Zs}\x{200d}]`)
	unsafeName  = regexp.MustCompile(`(?s)^.*[/\\][. -]*|^[. -]+|[^\pL\pM\pN._ ()-]`)
	longName    = regexp.MustCompile(`^(.{50}).*?(\.[^.]{1,9})?$`)
)

type message struct{ From, Text string }

// An offer is of a file that can be fetched once, with the ticket, from the sender's item.
type offer struct {
	From         lookup.Item
	Name, Ticket string
	Size         int64
}

type share struct {
	node               *djinn.Node
	self               lookup.Item
	people             *lookup.Cache
	offers             atomic.Int64
	outgoing, incoming sync.Map // a path for each ticket, and a chan string for each offer's number
}

func main() {
	var options []djinn.Option
	for name, option := range map[string]func(...string) djinn.Option{"group": djinn.Group, "iface": djinn.Interfaces} {
		flag.Func(name, "keep to this "+name, func(value string) error {
			if options = append(options, option(value)); value == "" {
				return errors.New("it is empty")
			}
			return nil
		})
	}
	name, wantsHelp := flag.String("name", "", "what others call you (default: this host's name)"), flag.Bool("help", false, "show this")
	if flag.Parse(); *wantsHelp {
		flag.CommandLine.SetOutput(os.Stdout)
		fmt.Println("Chat and send files on a LAN, with no server.", help)
		flag.PrintDefaults()
	} else if flag.NArg() > 0 {
		fmt.Fprintf(os.Stderr, "share: %q is not a flag (see --help)\n", flag.Arg(0))
		os.Exit(2)
	} else if err := new(share).run(*name, options); err != nil && !errors.Is(err, context.Canceled) {
		log.Fatal(err)
	}
}

func (s *share) run(name string, options []djinn.Option) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if s.node, err = djinn.Join(ctx, options...); err != nil {
		return err
	}
	defer s.node.Close()
	methods := remote.Methods{"Say": remote.Func(hear), "Offer": remote.Func(s.receive), "Fetch": remote.StreamFunc(s.serve)}
	me, err := s.node.Register(ctx, lookup.Item{Types: []string{"share"}, Name: name}, lookup.RandomID(), djinn.Handler(methods))
	if err != nil {
		return err
	}
	s.self = lookup.Item{ID: me.ID(), Name: me.Item().Name}
	if s.people, err = s.node.NewCache(lookup.Type("share")); err != nil {
		return err
	}
	show("You are %s. %s", s.self.Name, help)
	startInput := sync.OnceFunc(func() { go func() { s.readInput(ctx); stop() }() })
	for event, err := range s.people.Watch(ctx) {
		switch {
		case err != nil:
			return cmp.Or(ctx.Err(), err)
		case event.Kind == lookup.Synced:
			startInput()
		case event.Kind == lookup.Added && event.ID != s.self.ID:
			show("* %s is here", event.Item.Name)
		case event.Kind == lookup.Removed:
			show("* %s has left", event.Item.Name)
		}
	}
	return nil
}

func show(format string, args ...any) {
	fmt.Printf("%.4000s\n", unprintable.ReplaceAllString(fmt.Sprintf(format, args...), "\ufffd"))
}

func hear(_ context.Context, m message) (none struct{}, err error) {
	show("<%.40s> %s", m.From, m.Text)
	return none, nil
}

func (s *share) readInput(ctx context.Context) {
	sending, saying, lines := new(sync.WaitGroup), new(sync.WaitGroup), bufio.NewScanner(os.Stdin)
	defer sending.Wait()
	for lines.Buffer(nil, 1<<30); lines.Scan(); saying.Wait() {
		command, rest, _ := strings.Cut(strings.TrimSpace(lines.Text()), " ")
		first, rest, _ := strings.Cut(strings.TrimSpace(rest), " ")
		path := strings.Trim(rest, ` '"`) // a terminal quotes a file that is dropped on it
		others := slices.DeleteFunc(s.people.Lookup(lookup.Template{}), func(p lookup.Item) bool { return p.ID == s.self.ID })
		switch decision, open := s.incoming.Load(first); {
		case command == "/who":
			for _, person := range others {
				show("* %s (%.8s)", person.Name, person.ID)
			}
		case command == "/send" && path != "":
			named := slices.DeleteFunc(others, func(p lookup.Item) bool { return p.Name != first && p.ID.String()[:8] != first })
			sending.Go(func() { show("* %s: %v", path, cmp.Or(s.send(ctx, named, path), errors.New("sent"))) })
		case open && (command == "/accept" || command == "/reject"):
			if s.incoming.Delete(first); command == "/accept" {
				decision.(chan string) <- path
			}
			close(decision.(chan string))
		case strings.HasPrefix(command, "/") || len(lines.Text()) > 3900:
			show("* that is no command, or too long to say. %s", help)
		case command != "":
			for _, person := range others {
				saying.Go(func() {
					ctx, cancel := context.WithTimeout(ctx, 3*time.Second) // the next line waits for this one
					defer cancel()
					if err := s.call(ctx, person, "Say", message{s.self.Name, lines.Text()}); err != nil {
						show("* %s did not get that: %v", person.Name, err)
					}
				})
			}
		}
	}
}

func (s *share) call(ctx context.Context, person lookup.Item, method string, arg any) error {
	route, err := s.node.Route(ctx, person)
	if err == nil {
		_, err = remote.Call[struct{}](ctx, route, method, arg)
	}
	return err
}

// send returns once the receiver has saved the file, or refused it.
func (s *share) send(ctx context.Context, to []lookup.Item, path string) error {
	info, err := os.Stat(path)
	if len(to) != 1 {
		return fmt.Errorf("%d people have that name; /who lists names and codes, and either will do", len(to))
	} else if err != nil || !info.Mode().IsRegular() {
		return cmp.Or(err, errors.New("only a plain file can be sent"))
	}
	o := offer{From: s.self, Name: info.Name(), Ticket: rand.Text(), Size: info.Size()}
	s.outgoing.Store(o.Ticket, path)
	defer s.outgoing.Delete(o.Ticket)
	show("* waiting for %s to accept %s", to[0].Name, o.Name)
	return s.call(ctx, to[0], "Offer", o)
}

func (s *share) serve(_ context.Context, o offer, send func([]byte) error) error {
	path, ok := s.outgoing.LoadAndDelete(o.Ticket)
	if !ok {
		return errors.New("that file is not on offer")
	}
	file, err := os.Open(path.(string))
	if err != nil {
		return err
	}
	defer file.Close()
	for piece, done := make([]byte, 256<<10), int64(0); ; {
		n, err := file.Read(piece)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err = cmp.Or(err, send(piece[:n])); err != nil {
			return err
		}
		done = advance(done, n, o.Size)
	}
}

// receive asks the user, and only then fetches the file. It never replaces one.
func (s *share) receive(ctx context.Context, o offer) (none struct{}, err error) {
	name := longName.ReplaceAllString(unsafeName.ReplaceAllString(o.Name, ""), "$1$2")
	if !filepath.IsLocal(name) || strings.IndexAny(name, ". -") == 0 {
		name = "file" + name
	}
	number, decision := fmt.Sprint(s.offers.Add(1)), make(chan string, 1)
	s.incoming.Store(number, decision)
	defer s.incoming.Delete(number)
	show("* %.40s offers %s (%d bytes): /accept %s or /reject %[4]s", o.From.Name, name, o.Size, number)
	select {
	case path, accepted := <-decision:
		if name, err = cmp.Or(path, name), errors.New("refused"); accepted {
			err = s.fetch(ctx, o, name)
		}
	case <-ctx.Done():
		err = errors.New("the offer was withdrawn")
	}
	show("* %s: %v", name, cmp.Or(err, errors.New("saved")))
	return none, err
}

func (s *share) fetch(ctx context.Context, o offer, path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	var done int64
	for piece, failure := range remote.Stream[[]byte](ctx, s.node.Service(lookup.ByID(o.From.ID)), "Fetch", o) {
		_, err = file.Write(piece)
		if done, err = advance(done, len(piece), o.Size), cmp.Or(failure, err); err != nil || done > o.Size {
			break
		}
	}
	if err = cmp.Or(err, file.Close()); err != nil || done != o.Size {
		return errors.Join(cmp.Or(err, errors.New("it is not of the size that was offered")), os.Remove(path))
	}
	return nil
}

// advance adds n bytes to done, and redraws the progress bar when it has grown.
func advance(done int64, n int, size int64) int64 {
	percent := func(bytes int64) int { return int(min(100*float64(bytes)/float64(max(size, 1)), 100)) }
	if now := percent(done + int64(n)); now > percent(done) {
		fmt.Fprintf(os.Stderr, "[%-25s] %3d%%\r%s", strings.Repeat("#", now/4), now, strings.Repeat("\n", now/100))
	}
	return done + int64(n)
}
