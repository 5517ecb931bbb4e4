package grant

import (
	"context"
	"os"
	"os/signal"
	"runtime/debug"
	"time"

	"golang.org/x/sys/unix"

	"accelgate/config"
	"accelgate/internal/grant/lease"
	"accelgate/internal/sys/proc"
)

// The kernel tells nobody that another's process has been stopped, and inotify allows a user only 128
// instances. So waiters are woken by a signal from whoever changes the ledger, the first waiter also
// has a pidfd of each holder, and timers cover a waiter that is stopped.
const (
	// The first waiter looks this often for what no event announces, such as an edit of the config.
	watchInterval = time.Second
	retryInterval = 250 * time.Millisecond
	// The others check that the first still runs: the further back they are, the less often.
	followInterval        = 500 * time.Millisecond
	slowestFollowInterval = 5 * time.Minute
	// A waiter that has been idle this long returns its unused memory to the system.
	trimAfter     = 2 * time.Second
	checksPerTrim = 64
	// Any further holders are covered by watchInterval.
	maxWatched = 256
)

// sleeper puts a waiter to sleep until something may have changed for it.
type sleeper struct {
	signals  chan os.Signal
	exits    chan struct{}
	watched  map[proc.ID]context.CancelFunc
	interval time.Duration

	lastSeen []*lease.Lease // the queue, if this waiter is the first
	first    *lease.Lease   // the first waiter, if that is another
	stamp    ledgerStamp
}

// ledgerStamp changes whenever the ledger is replaced.
type ledgerStamp struct {
	inode   uint64
	changed unix.Timespec
}

func stampOf(cfg *config.Config) ledgerStamp {
	var stat unix.Stat_t
	_ = unix.Stat(lease.Path(cfg), &stat) // a missing ledger has the zero stamp
	return ledgerStamp{stat.Ino, stat.Ctim}
}

func newSleeper() *sleeper {
	s := &sleeper{signals: make(chan os.Signal, 1), exits: make(chan struct{}, 1), watched: map[proc.ID]context.CancelFunc{}}
	signal.Notify(s.signals, lease.WakeSignal)
	return s
}

func (s *sleeper) close() {
	signal.Stop(s.signals)
	s.watchHolders(nil)
}

func (s *sleeper) retrySoon() { s.first, s.interval = nil, retryInterval }

// follow prepares the next sleep from the waiter's place in the queue, and reports whether it is the first.
func (s *sleeper) follow(ledger *lease.Ledger, key string, stamp ledgerStamp) (isFirst bool) {
	s.first, s.lastSeen, s.stamp = nil, nil, stamp
	// A user can stop only their own waiters. So each user's next job checks as often as if no others were between.
	place, owners := 0, map[string]bool{}
	for _, waiter := range ledger.Turns() {
		if waiter.Key == key {
			if !owners[waiter.Owner] {
				place = min(place, len(owners))
			}
			break
		}
		if s.first == nil && waiter.Running() {
			s.first = waiter.Detached()
		}
		if s.first != nil {
			place, owners[waiter.Owner] = place+1, true
		}
	}
	if s.first != nil {
		s.interval = min(time.Duration(place*max(1, place/4))*followInterval, slowestFollowInterval)
		s.watchHolders(nil)
		return false
	}
	s.lastSeen = ledger.Turns()
	s.interval = watchInterval * time.Duration(1+len(s.lastSeen)/200) // a look at a long queue costs more
	s.watchHolders(ledger.Held())
	return true
}

// watchHolders arranges to be woken when one of the holders' processes exits, and forgets all others.
func (s *sleeper) watchHolders(holders []*lease.Lease) {
	watched := map[proc.ID]context.CancelFunc{}
	for _, holder := range holders[:min(len(holders), maxWatched)] {
		if !holder.Alive() {
			continue
		}
		process, ok := holder.Process()
		if !ok && !holder.Lasting && !holder.Kept() {
			s.interval = retryInterval // it has ended just now
		}
		if !ok || watched[process] != nil {
			continue
		}
		if watched[process] = s.watched[process]; watched[process] == nil {
			watched[process] = s.watchProcess(process)
		}
		delete(s.watched, process)
	}
	for _, cancel := range s.watched {
		cancel()
	}
	s.watched = watched
}

func (s *sleeper) watchProcess(process proc.ID) context.CancelFunc {
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		if process.Wait(ctx); ctx.Err() == nil {
			select {
			case s.exits <- struct{}{}:
			default:
			}
		}
	}()
	return cancel
}

// wakeLastSeen makes the waiters of a lost ledger queue again.
func (s *sleeper) wakeLastSeen() {
	for _, waiter := range s.lastSeen {
		waiter.Wake()
	}
	s.lastSeen = nil
}

// sleep reports false if the context has ended.
func (s *sleeper) sleep(ctx context.Context, cfg *config.Config) bool {
	check, trim := time.NewTicker(s.interval), time.NewTimer(trimAfter)
	defer check.Stop()
	defer trim.Stop()
	for checks := 0; ; {
		select {
		case <-ctx.Done():
			return false
		case <-s.signals:
			return true
		case <-s.exits:
			return true
		case <-check.C:
			if s.first == nil || stampOf(cfg) != s.stamp || !s.first.Running() {
				return true
			}
			if checks++; checks%checksPerTrim == 0 {
				debug.FreeOSMemory()
			}
		case <-trim.C:
			debug.FreeOSMemory()
			// Go would otherwise collect garbage every two minutes, in each of a thousand idle waiters.
			defer debug.SetGCPercent(debug.SetGCPercent(-1))
		}
	}
}
