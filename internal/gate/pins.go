package gate

import (
	"cmp"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/encoding/protowire"

	gateapi "stowage.dev/stowage/internal/gate/api"
)

// The kubelet's default eviction thresholds for the image filesystem, as percent used.
const (
	defaultMaxUsage = 85
	maxInodeUsage   = 95
)

// pinnedField encodes `pinned: true` of a CRI Image. Appended to one, it overrides an earlier value.
const pinnedField = "\x40\x01"

// pins shows the agent's kept images as pinned, so that the kubelet's collector spares them.
type pins struct {
	lease   atomic.Pointer[pinLease]
	dir     string
	measure func(mountpoint string) (diskUsage, error)
}

type pinLease struct {
	ids        map[string]bool
	expires    time.Time
	mountpoint string
	maxUsage   float64
}

// diskUsage is in percent.
type diskUsage struct{ bytes, inodes float64 }

// storedPins lets a gate that restarts show the pins from its first answer.
type storedPins struct {
	gateapi.Keep
	Granted    time.Time `json:"granted"`
	Mountpoint string    `json:"mountpoint"`
}

func (p *pins) open(dir string) error {
	p.dir = dir
	last, err := load[storedPins](dir, pinsFile)
	if last != nil && last.Granted.Before(time.Now()) {
		p.hold(*last)
	}
	return err
}

func (p *pins) set(keep gateapi.Keep, mountpoint string) {
	next, was := storedPins{keep, time.Now(), mountpoint}, p.lease.Load()
	if p.hold(next); len(keep.IDs) > 0 || was != nil && len(was.ids) > 0 {
		_ = save(p.dir, pinsFile, next) // without it the agent renews them within seconds
	}
}

func (p *pins) hold(keep storedPins) {
	lease := &pinLease{
		ids:        make(map[string]bool, len(keep.IDs)),
		expires:    keep.Granted.Add(min(keep.Lease, gateapi.MaxLease)),
		mountpoint: keep.Mountpoint,
		maxUsage:   float64(cmp.Or(keep.MaxUsagePercent, defaultMaxUsage)),
	}
	for _, id := range keep.IDs {
		lease.ids[id] = true
	}
	p.lease.Store(lease)
}

// current returns the ids to pin now. A disk that cannot be measured may be
// full, and then the kubelet must be free to remove images rather than pods.
func (p *pins) current() map[string]bool {
	lease := p.lease.Load()
	if lease == nil || len(lease.ids) == 0 || !time.Now().Before(lease.expires) {
		return nil
	}
	used, err := p.measure(lease.mountpoint)
	if err != nil || used.bytes >= lease.maxUsage || used.inodes >= maxInodeUsage {
		return nil
	}
	return lease.ids
}

// mark pins the kept images in a reply to ListImages, StreamImages or ImageStatus.
// All three hold images in field 1, and an image's id is its own field 1.
func (p *pins) mark(message []byte) []byte {
	ids := p.current()
	if ids == nil {
		return message
	}
	marked := make([]byte, 0, len(message)+64)
	for f := range fields(message) {
		if f.first == nil || !ids[string(firstField(f.first))] {
			marked = append(marked, f.raw...)
			continue
		}
		marked = protowire.AppendTag(marked, 1, protowire.BytesType)
		marked = protowire.AppendVarint(marked, uint64(len(f.first)+len(pinnedField)))
		marked = append(append(marked, f.first...), pinnedField...)
	}
	return marked
}

func measureDisk(mountpoint string) (diskUsage, error) {
	var fs unix.Statfs_t
	if err := unix.Statfs(mountpoint, &fs); err != nil {
		return diskUsage{}, err
	}
	return diskUsage{bytes: percentUsed(fs.Bavail, fs.Blocks), inodes: percentUsed(fs.Ffree, fs.Files)}, nil
}

// percentUsed is 0 where a filesystem has no fixed total, as btrfs has none of inodes.
func percentUsed(free, total uint64) float64 {
	if total == 0 {
		return 0
	}
	return 100 - 100*float64(free)/float64(total)
}
