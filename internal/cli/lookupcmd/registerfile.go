package lookupcmd

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"reflect"
	"sync"
	"sync/atomic"

	"github.com/djinn/djinn/internal/base/wake"
	"github.com/djinn/djinn/internal/cli"
	"github.com/djinn/djinn/internal/cli/config"
)

// A serviceSet holds the services of a file, by identity.
type serviceSet struct {
	commands Commands
	held     map[string]*heldService
	// losses is signalled when some service is lost.
	losses wake.Signal
}

type heldService struct {
	*holder
	settings serviceSettings
	loss     atomic.Pointer[error]
}

func loadServices(path string) ([]service, error) {
	file, err := config.Load(path)
	if err != nil {
		return nil, err
	}
	services, err := readServices(file)
	for i := range services {
		services[i].dir = filepath.Dir(path)
	}
	return services, err
}

// registerFile holds the services of a file, and reads it again at each SIGHUP.
func (c Commands) registerFile(ctx context.Context, path string) error {
	hangup := cli.Hangups(ctx)
	services, err := loadServices(path)
	if err != nil {
		return err
	}
	if _, err := c.holdingNode(ctx); err != nil {
		return err
	}
	set := &serviceSet{c, map[string]*heldService{}, wake.NewSignal()}
	defer set.keepOnly(nil)
	if err := set.reconcile(ctx, services); err != nil {
		return cli.UntilStopped(ctx, err)
	}
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-hangup:
			set.dropEnded(ctx)
			services = set.reload(ctx, path, services)
		case <-set.losses:
			if err := set.dropLost(); err != nil && len(set.held) == 0 {
				return err
			} else if err != nil {
				cli.Note("%v\nthe other services stay, and SIGHUP tries again", err)
			}
		}
	}
}

// dropLost forgets the services that can no longer be held, and says why.
func (set *serviceSet) dropLost() (err error) {
	for identity, h := range set.held {
		if loss := h.loss.Load(); loss != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", identity, *loss))
			h.close()
			delete(set.held, identity)
		}
	}
	return err
}

// dropEnded forgets the services that have been lost, even if their holders have yet to hear of it, so that a reload starts them again.
func (set *serviceSet) dropEnded(ctx context.Context) {
	var asking sync.WaitGroup
	for _, h := range set.held {
		asking.Go(func() {
			if h.hasEnded(ctx) {
				h.loss.CompareAndSwap(nil, new(errors.New("it was deregistered or taken over")))
			}
		})
	}
	asking.Wait()
	if err := set.dropLost(); err != nil {
		cli.Note("%v", err)
	}
}

// reload returns the services in force afterwards: the file's, or else the old ones.
func (set *serviceSet) reload(ctx context.Context, path string, old []service) []service {
	services, err := loadServices(path)
	if err == nil {
		err = set.reconcile(ctx, services)
	}
	if err != nil {
		cli.Note("reload failed, so the services stay as they were:\n%v", errors.Join(err, set.reconcile(ctx, old)))
		return old
	}
	cli.Note("reloaded %s: %s", path, cli.Counted(len(services), "service"))
	return services
}

// reconcile holds exactly services, and leaves alone those that have not changed.
// New ones start first, so that if one is refused nothing else has been touched.
func (set *serviceSet) reconcile(ctx context.Context, services []service) error {
	if err := set.startMissing(ctx, services); err != nil {
		return err
	}
	set.keepOnly(services)
	errs := []error{set.startMissing(ctx, services)}
	for _, s := range services {
		if h, ok := set.held[s.identity()]; ok {
			errs = append(errs, h.setAttributes(ctx, s.attributes))
		}
	}
	return errors.Join(errs...)
}

func (set *serviceSet) startMissing(ctx context.Context, services []service) error {
	started, errs := make([]*heldService, len(services)), make([]error, len(services))
	var starting sync.WaitGroup
	for i, s := range services {
		if set.held[s.identity()] == nil {
			starting.Go(func() { started[i], errs[i] = set.start(ctx, s) })
		}
	}
	starting.Wait()
	for i, h := range started {
		if h != nil {
			set.held[services[i].identity()] = h
		}
	}
	return errors.Join(errs...)
}

func (set *serviceSet) start(ctx context.Context, s service) (_ *heldService, err error) {
	h := &heldService{settings: s.serviceSettings}
	h.holder, err = set.commands.hold(ctx, s, func(loss error) {
		h.loss.Store(&loss)
		set.losses.Notify()
	})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", s.identity(), err)
	}
	return h, nil
}

// keepOnly deregisters every service that is not among services with the same settings.
func (set *serviceSet) keepOnly(services []service) {
	wanted := map[string]serviceSettings{}
	for _, s := range services {
		wanted[s.identity()] = s.serviceSettings
	}
	var closing sync.WaitGroup
	for identity, h := range set.held {
		if !reflect.DeepEqual(wanted[identity], h.settings) {
			closing.Go(h.close)
			delete(set.held, identity)
		}
	}
	closing.Wait()
}
