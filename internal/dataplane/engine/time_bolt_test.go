package engine

import "testing"

func TestAWatermarkWaitsForTheInputsBeforeIt(t *testing.T) {
	var ivs intervals
	open := map[rune]*interval{}
	// A letter holds an input, and its capital settles it. A digit is a watermark. want has the event time after each step.
	const script, want = "1a2b34AcB5C", "11111122445"
	for i, op := range script {
		switch {
		case op >= 'a':
			open[op] = ivs.present()
			open[op].enter()
		case op >= 'A':
			open[op-'A'+'a'].open--
		default:
			ivs.end(watermark{at: int64(op - '0')})
		}
		ivs.release()
		if ivs.reached.at != int64(want[i]-'0') {
			t.Fatalf("after %s, event time is %d", script[:i+1], ivs.reached.at)
		}
	}
}
