// Package gangpack calls a scheduler that "gangpack serve" offers. docs/serve.md describes the protocol.
package gangpack

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"reflect"
	"strings"
	"sync"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

// Test for these with errors.Is.
var (
	// ErrBadRequest: nothing has changed.
	ErrBadRequest = errors.New("bad-request")
	// ErrUnknownClient: the server has restarted. Every call but Replace gives this, until that has succeeded.
	ErrUnknownClient = errors.New("unknown-client")
	// ErrReplyDropped: the cycle ran, but its plan is lost. Forget the pods that have no binding, and Schedule again.
	ErrReplyDropped = errors.New("reply-dropped")
	// ErrUncertain: no reply came before the context ended, so the call may have happened. See Resume.
	ErrUncertain = errors.New("uncertain")
)

// Options say how to connect. The zero value suits a server on loopback.
type Options struct {
	Token string
	TLS   *tls.Config
	// How long one attempt may take. Zero is a minute.
	AttemptTimeout time.Duration
	Dial           []grpc.DialOption
}

// A Client is safe for goroutines, whose calls take turns.
type Client struct {
	flight  flight.Client
	options Options

	mutex    sync.Mutex
	name     string
	sequence int64
	// The request whose outcome is unknown.
	open         *request
	needsReplace bool
}

type request struct {
	Call     string   `json:"call"`
	Client   string   `json:"client"`
	Sequence int64    `json:"sequence"`
	Rows     int64    `json:"rows"`
	Now      float64  `json:"now,omitempty"`
	Budget   float64  `json:"budget,omitempty"`
	Tables   []string `json:"tables,omitempty"`
	stream   arrow.RecordBatch
}

// Dial takes HOST:PORT, or the address that the server prints. It connects on the first call.
func Dial(address string, options Options) (*Client, error) {
	scheme, rest, hasScheme := strings.Cut(address, "://")
	if hasScheme {
		address = rest
	}
	transport := insecure.NewCredentials()
	if options.TLS != nil || scheme == "grpc+tls" {
		transport = credentials.NewTLS(options.TLS)
	}
	if options.AttemptTimeout == 0 {
		options.AttemptTimeout = time.Minute
	}
	large := grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32))
	dial := append([]grpc.DialOption{grpc.WithTransportCredentials(transport), large}, options.Dial...)
	connection, err := flight.NewClientWithMiddleware(address, nil, nil, dial...)
	if err != nil {
		return nil, err
	}
	return &Client{flight: connection, options: options, name: rand.Text()}, nil
}

// Close ends the connection. The server keeps its state.
func (c *Client) Close() error { return c.flight.Close() }

// Apply adds or updates objects, all or none.
func (c *Client) Apply(ctx context.Context, objects Objects) error {
	return c.change(ctx, "apply", encode(objects, objects.Manifests))
}

// Delete removes objects. Only their names count.
func (c *Client) Delete(ctx context.Context, objects Objects) error {
	return c.change(ctx, "delete", encode(objects, objects.Manifests))
}

// Replace applies these objects and deletes all others.
func (c *Client) Replace(ctx context.Context, objects Objects) error {
	if objects.Nodes == nil {
		objects.Nodes = []Node{} // With no objects at all, it still has to be sent.
	}
	return c.change(ctx, "replace", encode(objects, objects.Manifests))
}

// Forget takes back the bindings, nominations and evictions of a plan, or of a part of one.
func (c *Client) Forget(ctx context.Context, plan Plan) error {
	return c.change(ctx, "forget", encode(Plan{Bindings: plan.Bindings, Nominations: plan.Nominations, Evictions: plan.Evictions}, nil))
}

// A Cycle says how to schedule. The zero value lets time stand still, and returns every table.
type Cycle struct {
	// These are applied first, which saves a round trip.
	Apply Objects
	Now   time.Time
	// After this long, no more gangs are tried.
	Budget time.Duration
	// The tables to return, such as "bindings". Leaving out "gangs" saves building its messages.
	Tables []string
}

// Schedule runs one cycle. Its bindings hold their room from then on.
func (c *Client) Schedule(ctx context.Context, cycle Cycle) (Plan, error) {
	wanted := request{Call: "schedule", Budget: cycle.Budget.Seconds(), Tables: cycle.Tables}
	wanted.stream = encode(cycle.Apply, cycle.Apply.Manifests)
	if !cycle.Now.IsZero() {
		wanted.Now = float64(cycle.Now.UnixMicro()) / 1e6
	}
	return c.call(ctx, wanted)
}

// Resume finishes the call that gave ErrUncertain, which runs at most once, and returns its plan if it has one.
// Until then other calls give ErrUncertain too, as going on could lose bindings.
func (c *Client) Resume(ctx context.Context) (Plan, error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.open == nil {
		return Plan{}, nil
	}
	return c.finish(ctx)
}

func (c *Client) change(ctx context.Context, call string, stream arrow.RecordBatch) error {
	if stream == nil {
		return nil
	}
	_, err := c.call(ctx, request{Call: call, stream: stream})
	return err
}

func (c *Client) call(ctx context.Context, wanted request) (Plan, error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	switch {
	case ctx.Err() != nil:
		return Plan{}, ctx.Err()
	case c.open != nil:
		return Plan{}, fmt.Errorf("%w: call Resume to learn the outcome of the last %s", ErrUncertain, c.open.Call)
	case c.needsReplace && wanted.Call != "replace":
		return Plan{}, fmt.Errorf("%w: the server has lost its state, so call Replace", ErrUnknownClient)
	}
	if wanted.stream != nil {
		wanted.Rows = wanted.stream.NumRows()
	}
	wanted.Client, wanted.Sequence = c.name, c.sequence+1
	c.open = &wanted
	return c.finish(ctx)
}

// finish sends the open request, unchanged, until the server answers or the context ends.
func (c *Client) finish(ctx context.Context) (Plan, error) {
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, 2*time.Second) {
		plan, err := c.attempt(ctx, c.open)
		switch status.Code(err) {
		case codes.Unavailable, codes.DeadlineExceeded, codes.Canceled, codes.Internal:
			select {
			case <-ctx.Done():
				return Plan{}, fmt.Errorf("%w: %w: %w", ErrUncertain, ctx.Err(), err)
			case <-time.After(pause):
				continue
			}
		}
		err = refusal(err)
		if errors.Is(err, ErrUnknownClient) {
			c.name, c.sequence, c.needsReplace = rand.Text(), 0, true
			if c.open.Call == "replace" {
				c.open.Client, c.open.Sequence = c.name, 1
				continue
			}
		} else if err == nil || errors.Is(err, ErrReplyDropped) { // A refused request does not use up its number.
			c.sequence, c.needsReplace = c.open.Sequence, false
		}
		c.open = nil
		return plan, err
	}
}

func refusal(err error) error {
	for _, kind := range []error{ErrBadRequest, ErrUnknownClient, ErrReplyDropped} {
		if rest, isKind := strings.CutPrefix(status.Convert(err).Message(), kind.Error()+":"); isKind {
			return fmt.Errorf("%w:%s", kind, strings.TrimSuffix(rest, ". Detail: Failed"))
		}
	}
	return err
}

func (c *Client) attempt(ctx context.Context, sent *request) (plan Plan, err error) {
	ctx, cancel := context.WithTimeout(ctx, c.options.AttemptTimeout)
	defer cancel()
	if c.options.Token != "" {
		ctx = metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+c.options.Token)
	}
	command, err := json.Marshal(sent)
	if err != nil {
		return plan, err
	}
	stream, err := c.flight.DoExchange(ctx)
	if err != nil {
		return plan, err
	}
	// If sending fails, receiving says why.
	descriptor := &flight.FlightDescriptor{Type: flight.DescriptorCMD, Cmd: command}
	if sent.stream == nil {
		_ = stream.Send(&flight.FlightData{FlightDescriptor: descriptor})
	} else {
		writer := flight.NewRecordWriter(stream, ipc.WithSchema(sent.stream.Schema()))
		writer.SetFlightDescriptor(descriptor)
		_ = writer.Write(sent.stream)
		_ = writer.Close()
	}
	_ = stream.CloseSend()
	var reply received
	for {
		message, err := stream.Recv()
		if err == io.EOF {
			return reply.plan()
		} else if err != nil {
			return plan, err
		}
		reply = append(reply, message)
	}
}

// received is a whole reply, so that no part of a broken one is used.
type received []*flight.FlightData

func (r *received) Recv() (*flight.FlightData, error) {
	if len(*r) == 0 {
		return nil, io.EOF
	}
	message := (*r)[0]
	*r = (*r)[1:]
	return message, nil
}

func (r *received) plan() (plan Plan, err error) {
	if len(*r) == 0 {
		return plan, nil
	}
	reader, err := flight.NewRecordReader(r)
	if err != nil {
		return plan, err
	}
	defer reader.Release()
	if !reader.Next() {
		return plan, errors.Join(errors.New("gangpack: the reply has no plan"), reader.Err())
	}
	tables := array.RecordToStructArray(reader.RecordBatch())
	defer tables.Release()
	err = read(tables, 0, reflect.ValueOf(&plan).Elem())
	return plan, err
}
