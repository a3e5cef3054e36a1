package main

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/djinn/djinn/internal/config"
)

// A serviceSet holds the services of a file, by identity.
type serviceSet struct {
	app     *app
	fail    func(error)
	holders map[string]*holder
	// settings are those that each holder started with.
	settings map[string]serviceSettings
}

func loadServices(path string) ([]service, error) {
	file, err := config.Load(path)
	if err != nil {
		return nil, err
	}
	return readServices(file)
}

// registerFile holds the services of a file, and reads it again at each SIGHUP.
func (a *app) registerFile(ctx context.Context, path string) error {
	hangup := hangups(ctx)
	services, err := loadServices(path)
	if err != nil {
		return err
	}
	if _, err := a.patientNode(ctx); err != nil {
		return err
	}
	held, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	set := &serviceSet{a, fail, map[string]*holder{}, map[string]serviceSettings{}}
	defer set.keepOnly(nil)
	if err := set.become(held, services); err != nil {
		return untilStopped(ctx, err)
	}
	for {
		select {
		case <-held.Done():
			return untilStopped(ctx, context.Cause(held))
		case <-hangup:
			services = set.reload(held, path, services)
		}
	}
}

// reload returns the services in force afterwards: the file's, or else the old ones.
func (set *serviceSet) reload(ctx context.Context, path string, old []service) []service {
	services, err := loadServices(path)
	if err == nil {
		err = set.become(ctx, services)
	}
	if err != nil {
		note("reload failed, so the services stay as they were:\n%v", errors.Join(err, set.become(ctx, old)))
		return old
	}
	note("reloaded %s: %s", path, counted(len(services), "service"))
	return services
}

// become holds exactly services, and leaves alone those that have not changed.
// New ones start first, so that if one is refused nothing else has been touched.
func (set *serviceSet) become(ctx context.Context, services []service) error {
	if err := set.startMissing(ctx, services); err != nil {
		return err
	}
	set.keepOnly(services)
	errs := []error{set.startMissing(ctx, services)}
	for _, s := range services {
		if h, ok := set.holders[s.identity()]; ok {
			errs = append(errs, h.setAttributes(ctx, s.attributes))
		}
	}
	return errors.Join(errs...)
}

func (set *serviceSet) startMissing(ctx context.Context, services []service) error {
	holders, errs := make([]*holder, len(services)), make([]error, len(services))
	var starting sync.WaitGroup
	for i, s := range services {
		if set.holders[s.identity()] == nil {
			starting.Go(func() { holders[i], errs[i] = set.app.hold(ctx, s, set.fail) })
		}
	}
	starting.Wait()
	for i, s := range services {
		if errs[i] != nil {
			errs[i] = fmt.Errorf("%s: %w", s.identity(), errs[i])
		} else if holders[i] != nil {
			set.holders[s.identity()], set.settings[s.identity()] = holders[i], s.serviceSettings
		}
	}
	return errors.Join(errs...)
}

// keepOnly deregisters every service that is not among services with the same settings.
func (set *serviceSet) keepOnly(services []service) {
	wanted := map[serviceSettings]bool{}
	for _, s := range services {
		wanted[s.serviceSettings] = true
	}
	var closing sync.WaitGroup
	for identity, h := range set.holders {
		if !wanted[set.settings[identity]] {
			closing.Go(h.close)
			delete(set.holders, identity)
			delete(set.settings, identity)
		}
	}
	closing.Wait()
}
