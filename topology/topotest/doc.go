// Package topotest tests a topology on the real engine, with no cluster, no source and no sleep.
//
// A test takes the topology that its program runs, and names the components to replace. It runs inside
// [testing/synctest.Test], whose clock stands still until the test advances it:
//
//	func TestReplay(t *testing.T) {
//		synctest.Test(t, func(t *testing.T) {
//			tt := topotest.New(t, shouting())
//			words := topotest.Feed[string](tt, "words")     // takes the spout's place
//			shouts := topotest.Collect[string](tt, "shout") // records what the bolt emits
//
//			tt.Fail("shout", errors.New("hoarse")) // the bolt's next input fails
//			words.Send("first", "second")          // returns when the work has settled
//			tt.Advance(time.Second)                // past the back-off, so "first" is replayed
//
//			if got, want := shouts.Take(), []string{"SECOND", "FIRST"}; !slices.Equal(got, want) {
//				t.Errorf("got %v, want %v", got, want)
//			}
//		})
//	}
//
// Here shouting returns a topology whose bolt turns words to upper case. [Sink] takes a bolt's place, as [Feed] takes a
// spout's. [Tester.Fail], [Tester.FailAfter] and [Tester.Crash] bring about failures, replays and restores.
//
// A test automatically fails if
//
//   - a value would not arrive unchanged in another worker;
//   - a value is changed after it was emitted, by its sender or by a receiver;
//   - a dead letter is left that the test has not taken;
//   - the topology cannot start, or cannot drain when the test ends.
//
// Work has settled when every goroutine waits for a channel or the clock. A goroutine that waits for a socket never
// settles, so replace each component that keeps a connection with a Feed or a Sink. After 20 s of such a wait, the test
// binary panics with that goroutine's stack.
package topotest
