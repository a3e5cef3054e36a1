package discovery

import (
	"fmt"
	"strconv"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/discovery/dnssd"
	"github.com/djinn/djinn/internal/discovery/wire"
)

// protocolVersion rises only when an older Finder could not use a newer registrar.
const protocolVersion = "1"

// A runID tells apart the runs of one registrar, and copies of its state directory.
type runID struct {
	id  uuid.UUID
	run uint32
}

// A description is what a registrar says of itself.
type description struct {
	ID      uuid.UUID
	Run     uint32
	Host    string
	Groups  []string
	Version uint64
	// Census is as in [wire.Census].
	Census int `djinn:"census,omitempty"`
}

func (d description) runID() runID { return runID{d.ID, d.Run} }

// instanceName is unique by its ID and run. The host's name is there for people.
func (d description) instanceName() string {
	return fmt.Sprintf("%.15s %s-%08x", asciiOnly(d.Host), d.ID, d.Run)
}

func asciiOnly(text string) string {
	quoted := strconv.QuoteToASCII(text)
	return quoted[1 : len(quoted)-1]
}

func (d description) text() []string {
	text := []string{"v=" + protocolVersion, "id=" + d.ID.String(), fmt.Sprintf("run=%08x", d.Run)}
	for i, group := range d.Groups {
		text = append(text, wire.GroupKey(i)+"="+group)
	}
	return text
}

// readAnnouncement returns the registrar that an instance claims to be.
func readAnnouncement(in dnssd.Instance) (who runID, groups []string, ok bool) {
	idText, _ := in.Value("id")
	runText, _ := in.Value("run")
	id, idErr := uuid.Parse(idText)
	run, runErr := strconv.ParseUint(runText, 16, 32)
	for i := range maxGroups {
		if group, ok := in.Value(wire.GroupKey(i)); ok {
			groups = append(groups, group)
		}
	}
	return runID{id, uint32(run)}, groups, idErr == nil && runErr == nil
}
