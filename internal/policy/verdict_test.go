package policy

import (
	"testing"

	"github.com/lastgood/lastgood/internal/classify"
)

func TestJudge(t *testing.T) {
	var (
		good      = classify.Finding{Outcome: classify.Good}
		notFound  = classify.Finding{Outcome: classify.Gone}
		forbidden = classify.Finding{Outcome: classify.Gone, Forbidden: true}
		rejected  = classify.Finding{Outcome: classify.Rejected}
		marked    = classify.Finding{Outcome: classify.Rejected, Marked: true}
		throttled = classify.Finding{Outcome: classify.Throttled}
		network   = classify.Finding{Outcome: classify.Outage, Kind: classify.KindNetwork}
	)
	answer := func(r Reason, e Effect) Verdict {
		return Verdict{Reason: r, Answered: true, Health: Success, Effect: e}
	}
	failure := func(r Reason, kind string) Verdict {
		return Verdict{Reason: r, FallBack: true, Health: Failure, Effect: Keep, Kind: kind}
	}
	uncounted := func(r Reason, fallBack bool) Verdict { return Verdict{Reason: r, FallBack: fallBack, Effect: Keep} }

	for name, tc := range map[string]struct {
		call Call
		want Verdict
	}{
		"good":                     {Call{Finding: good}, answer(0, Replace)},
		"good, but not storable":   {Call{Finding: good, Effect: Remove}, answer(0, Remove)},
		"good after a cut":         {Call{Finding: good, Ending: Timeout}, answer(0, Replace)},
		"not found":                {Call{Finding: notFound}, answer(ReasonGone, Remove)},
		"forbidden":                {Call{Finding: forbidden}, answer(ReasonGone, RemoveAll)},
		"forbidden after a cancel": {Call{Finding: forbidden, Ending: Canceled}, answer(ReasonGone, RemoveAll)},
		"rejected":                 {Call{Finding: rejected}, answer(ReasonRejected, Keep)},
		"rejected after a cut":     {Call{Finding: rejected, Ending: Timeout}, answer(ReasonRejected, Keep)},
		"a cut in a status":        {Call{Finding: rejected, Ending: Timeout, Interrupted: true}, failure(ReasonTimeout, "timeout")},
		"a cut that is marked":     {Call{Finding: marked, Ending: Timeout, Interrupted: true}, answer(ReasonRejected, Keep)},
		"throttled":                {Call{Finding: throttled}, uncounted(ReasonThrottled, true)},
		"network":                  {Call{Finding: network}, failure(ReasonOutage, "network")},
		"network, on one key":      {Call{Finding: network, KeyBroken: true}, failure(ReasonOutage, "network")},
		"unknown":                  {Call{}, failure(ReasonOutage, "error")},
		"unknown, on one key":      {Call{KeyBroken: true}, Verdict{Reason: ReasonRejected, Answered: true, Effect: Keep}},
		"in disguise":              {Call{Finding: network, Disguise: ReasonFalseSuccess}, failure(ReasonFalseSuccess, "network")},
		"timeout":                  {Call{Finding: network, Ending: Timeout}, failure(ReasonTimeout, "timeout")},
		"timeout behind another":   {Call{Ending: Timeout, Inconclusive: true}, uncounted(ReasonTimeout, true)},
		"haste":                    {Call{Finding: network, Ending: Haste}, uncounted(ReasonTimeout, false)},
		"cancelled":                {Call{Finding: network, Ending: Canceled}, uncounted(ReasonCanceled, false)},
		"shed":                     {Call{Ending: Shed}, uncounted(ReasonShed, true)},
		"soft timeout":             {Call{Ending: SoftTimeout}, uncounted(ReasonSlow, true)},
	} {
		if got := Judge(&tc.call); got != tc.want {
			t.Errorf("%s: got %+v, want %+v", name, got, tc.want)
		}
	}
}
