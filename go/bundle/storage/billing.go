package storage

import (
	"context"
	"errors"
	"strings"
	"time"

	"nswatch/archives"
	"nswatch/internal/backoff"
)

const (
	billEvery = 2 * time.Second
	// surveyEvery finds what another replica has changed.
	surveyEvery = 10 * time.Minute
)

// survey measures what each tenant stores, and reports it: in each hour of the clock, and when it changes.
func (s *Storage) survey(ctx context.Context, guard *archives.Handler) {
	var reported map[string]int64
	var surveyed time.Time
	var changes uint64
	for pause, wasBilling := billEvery, false; backoff.Sleep(ctx, pause); {
		now, latest := time.Now(), guard.Changes()
		isBilling, _ := s.Manager.IsBilling()
		reportsAll := isBilling != wasBilling || !now.Truncate(time.Hour).Equal(surveyed.Truncate(time.Hour))
		if !reportsAll && latest == changes && now.Sub(surveyed) < surveyEvery {
			continue
		}
		held, err := guard.Holdings(ctx)
		if err == nil {
			err = s.report(reported, held, reportsAll)
		}
		// A survey of many archives takes long, and uploads under a limit wait for it.
		pause = billEvery + 10*time.Since(now)
		if err != nil {
			s.Logger.Warn("cannot measure the tenants' storage; trying again", "error", err)
			pause = max(pause, 30*time.Second)
			continue
		}
		reported, surveyed, changes, wasBilling = held, now, latest, isBilling
		s.held.Store(&held)
	}
}

func (s *Storage) report(before, held map[string]int64, all bool) (err error) {
	// An owner's record has no UID if it was made for a static namespace.
	total := func(of map[string]int64, name, uid string) int64 {
		if uid == "" {
			return of[name+"/"]
		}
		return of[name+"/"] + of[name+"/"+uid]
	}
	for _, owners := range []map[string]int64{held, before} {
		for owner := range owners {
			name, uid, _ := strings.Cut(owner, "/")
			if bytes := total(held, name, uid); all && bytes > 0 || bytes != total(before, name, uid) {
				err = errors.Join(err, s.Manager.CountStorage(name, uid, uint64(bytes)))
			}
		}
	}
	return err
}
