package supervisor

import (
	"cmp"
	"crypto/subtle"
	"errors"
	"io"
	"net"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/topo/topo/internal/base/wait"
	"github.com/topo/topo/internal/observe/losses"
	"github.com/topo/topo/internal/rpc/privatepb"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// reissueEvery is how soon a renewal of the supervisor's certificates reaches its workers.
const reissueEvery = 10 * time.Minute

var errNoSuchTicket = status.Error(codes.Unauthenticated, "the supervisor knows no worker with this ticket")

// Attach implements privatepb.WorkerControlServer. It receives the worker's reports, while another goroutine sends its
// orders.
func (s *supervisor) Attach(stream privatepb.WorkerControl_AttachServer) error {
	w, r := s.openStream(metadata.ValueFromIncomingContext(stream.Context(), "topo-worker-token"))
	if w == nil {
		return errNoSuchTicket
	}
	var sending sync.WaitGroup
	defer sending.Wait()
	done := make(chan struct{})
	defer close(done)
	sending.Go(func() {
		s.restoreLogLevels(stream.Context(), w, r)
		s.sendOrders(stream, w, r, done)
	})
	defer func() {
		s.mu.Lock()
		r.streams--
		if r.streams == 0 {
			r.disconnectedAt = time.Now()
			wait.Wake(s.reconcile)
		}
		w.notify()
		s.mu.Unlock()
	}()

	for {
		report, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		s.secrets.hideIn(report)
		s.env.explainIn(w.id.topology, report)
		s.handleReport(w, r, report)
	}
}

// openStream finds the run that was given the token, and counts a new stream for it.
func (s *supervisor) openStream(tokens []string) (*worker, *run) {
	s.mu.Lock()
	defer s.mu.Unlock()
	w := s.workerByToken(tokens)
	if w == nil {
		return nil, nil
	}
	w.run.streams, w.run.disconnectedAt = w.run.streams+1, time.Time{}
	close(s.attached)
	s.attached = make(chan struct{})
	return w, w.run
}

// workerByToken returns the worker whose present run was given the token, or nil. The caller holds mu.
func (s *supervisor) workerByToken(tokens []string) *worker {
	if len(tokens) != 1 || tokens[0] == "" {
		return nil
	}
	for _, w := range s.workers {
		if subtle.ConstantTimeCompare([]byte(w.record.GetToken()), []byte(tokens[0])) == 1 {
			return w
		}
	}
	return nil
}

func (s *supervisor) handleReport(w *worker, r *run, report *topov1.WorkerReport) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if w.run != r {
		return
	}
	if report.GetPhase() != r.report.GetPhase() || hasCheckpointed(report) != hasCheckpointed(r.report) {
		wait.Wake(s.publish)
	}
	w.noteProgress(report)
	r.report = report
	w.notify()

	pid, address := cmp.Or(w.record.GetPid(), report.GetPid()), w.record.GetAddress()
	if _, port, err := net.SplitHostPort(report.GetAddress()); err == nil {
		address = net.JoinHostPort(s.listener.Host, port)
	}
	lost, grown := losses.Tally(w.record.GetLosses(), w.id.epoch, report, timestamppb.Now())
	atRisk := losses.AtRisk(report)
	if pid != w.record.GetPid() || address != w.record.GetAddress() || grown || !slices.Equal(atRisk, w.record.GetCannotReplay()) {
		w.record.Pid, w.record.Address, w.record.Losses, w.record.CannotReplay = pid, address, lost, atRisk
		w.saveOrWarn()
		wait.Wake(s.publish)
	}
}

// noteProgress records the times by which a hung start is detected. It must be called before report replaces the run's
// latest. The caller holds mu.
func (w *worker) noteProgress(report *topov1.WorkerReport) {
	r := w.run
	r.reportedAt = time.Now()
	if r.report == nil {
		r.attachedAt = r.reportedAt
	} else if !r.starting() {
		return
	}
	wait.Wake(w.supervisor.reconcile)
	if report.GetPhase() == topov1.WorkerPhase_WORKER_PHASE_RUNNING && !r.adopted {
		w.record.StartTimeouts = timeoutsAfter(w.record.GetStartTimeouts(), time.Since(r.since)) // the next save stores this
	}
}

// pollStarting asks r for a report if it is starting, because a worker does not report a stuck task unless asked.
func (s *supervisor) pollStarting(r *run) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if r.starting() {
		s.reportID++
		r.reportID = s.reportID
	}
}

// sendOrders sends r's orders, at once and whenever they change, until done is closed or the stream breaks.
func (s *supervisor) sendOrders(stream privatepb.WorkerControl_AttachServer, w *worker, r *run, done <-chan struct{}) {
	var last *privatepb.Orders
	var creds *privatepb.WorkerCredentials
	reissue, poll := time.Tick(reissueEvery), time.Tick(pollStartingEvery)
	for {
		s.mu.Lock()
		orders, changed, over := s.orders(w, r), w.changed, w.run != r
		s.mu.Unlock()
		if over {
			return
		}
		if creds == nil && s.creds != nil {
			authorities, identity, err := s.creds.IssueWorker(orders.GetTopology(), orders.GetDeployment())
			if err != nil { // orders without credentials would turn TLS off
				w.log.Error("cannot make the worker's certificate, so it gets no orders", "error", err)
				return
			}
			creds = &privatepb.WorkerCredentials{Authorities: authorities, Identity: identity}
		}
		orders.Credentials = creds
		if !proto.Equal(orders, last) && stream.Send(orders) != nil {
			return
		}
		last = orders
		select {
		case <-changed:
		case <-poll:
			s.pollStarting(r)
		case <-reissue:
			creds = nil
		case <-done:
			return
		}
	}
}

// orders returns w's orders, completed with the facts that only this host knows. The caller holds mu.
func (s *supervisor) orders(w *worker, r *run) *privatepb.Orders {
	o := proto.CloneOf(w.record.GetSpec().GetOrders())
	o.HostId, o.DataDir, o.ReportId = s.host.GetId(), w.dataDir, r.reportID
	o.LocalUsers = s.trust.Users()
	if o.GetCheckpoints() != nil {
		o.Checkpoints.Store = s.cfg.Checkpoints
	}

	// A restarted worker reuses its old port, so that its peers find it even while etcd is unreachable.
	_, port, _ := net.SplitHostPort(w.record.GetAddress())
	o.Listen = net.JoinHostPort(s.listener.BindHost, cmp.Or(port, "0"))

	o.Activity = w.activity()
	if r.stop.given() {
		o.DrainTimeout, o.Successors = durationpb.New(r.stop.timeout), w.successors
	}
	return o
}
