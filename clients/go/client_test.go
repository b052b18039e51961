package gangpack

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const token = "a-token-for-these-tests"

// serve starts the real server on loopback. GANGPACK names the command.
func serve(t testing.TB, port string) (address string, stop func()) {
	server := exec.Command(cmp.Or(os.Getenv("GANGPACK"), "gangpack"), "serve", "--port", port)
	server.Env, server.Stderr = append(os.Environ(), "GANGPACK_TOKEN="+token), os.Stderr
	output, err := server.StdoutPipe()
	check(t, err)
	check(t, server.Start())
	stop = func() { _, _ = server.Process.Kill(), server.Wait() }
	t.Cleanup(stop)
	line, err := bufio.NewReader(output).ReadString('\n')
	check(t, err)
	return strings.TrimSpace(line), stop
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func connect(t testing.TB, address string, nodes int, dial ...grpc.DialOption) *Client {
	client, err := Dial(address, Options{Token: token, Dial: dial})
	check(t, err)
	t.Cleanup(func() { _ = client.Close() })
	check(t, client.Replace(t.Context(), cluster(nodes)))
	return client
}

func cluster(size int) (objects Objects) {
	for at := range size {
		labels := map[string]string{"rack": fmt.Sprint("r", at/16)}
		objects.Nodes = append(objects.Nodes, Node{Name: fmt.Sprint("n", at), Labels: labels, Allocatable: Amounts{GPU: 8, "pods": 110}})
	}
	return objects
}

func gang(name string, pods int64) Objects {
	sets := []PodSet{{Count: pods, Shape: Shape{Requests: Amounts{GPU: 8}}}}
	return Objects{Gangs: []Gang{{Name: name, PodSets: sets, Locality: Locality{Required: "rack"}}}}
}

func placed(t testing.TB, client *Client, objects Objects, pods int) Plan {
	t.Helper()
	plan, err := client.Schedule(t.Context(), Cycle{Apply: objects, Now: time.Now()})
	check(t, err)
	if len(plan.Bindings) != pods {
		t.Fatalf("want %d bindings, got %+v", pods, plan)
	}
	return plan
}

func TestAGangIsPlacedForgottenAndDeleted(t *testing.T) {
	address, _ := serve(t, "0")
	client := connect(t, address, 2)
	first := placed(t, client, gang("first", 2), 2)
	if got := first.Bindings[1]; got.Rank != 1 || got.Node != "n1" || got.Gang != "first" || len(got.GPUs) != 8 {
		t.Errorf("got %+v", got)
	}
	if got := placed(t, client, gang("second", 1), 0).Gangs[0]; got.Name != "second" || got.Reason != "Capacity" {
		t.Errorf("got %+v", got)
	}
	check(t, client.Forget(t.Context(), first))
	placed(t, client, Objects{}, 2)
	check(t, client.Delete(t.Context(), Objects{Gangs: []Gang{{Name: "first"}}}))
	placed(t, client, Objects{}, 1)
	check(t, client.Replace(t.Context(), Objects{}))
	placed(t, client, gang("third", 1), 0)
}

func TestRowsWithDifferentFieldsTravelWithManifests(t *testing.T) {
	address, _ := serve(t, "0")
	client, objects := connect(t, address, 0), cluster(3)
	objects.Nodes[0].Taints = []Taint{{Key: "special"}}
	objects.Queues = []Queue{{Name: "q", Quotas: []Quota{{Resource: GPU, Nominal: 8}}}}
	objects.Pods = []Pod{{Name: "old", Node: "n1", Shape: Shape{Requests: Amounts{GPU: 8}}}, {Name: "idle", Node: "n1"}}
	objects.Gangs = slices.Concat(gang("a", 1).Gangs, gang("b", 1).Gangs, gang("c", 1).Gangs)
	objects.Gangs[0].Queue, objects.Gangs[1].Queue, objects.Gangs[1].Priority = "q", "q", 5
	objects.Gangs[2].Namespace, objects.Gangs[2].Locality = "other", Locality{}
	objects.Gangs[2].PodSets[0].Shape.Tolerations = []Toleration{{Key: "special"}}
	for _, name := range []string{"x", "y"} {
		objects.Manifests = append(objects.Manifests, []byte("{apiVersion: v1, kind: Namespace, metadata: {name: "+name+"}}"))
	}
	plan := placed(t, client, objects, 2)
	var got []string
	for _, each := range plan.Bindings {
		got = append(got, each.Namespace+"/"+each.Gang+"@"+each.Node)
	}
	if want := []string{"default/b@n2", "other/c@n0"}; !slices.Equal(got, want) {
		t.Errorf("want %v, got %v", want, got)
	}
}

func TestRefusalsLeaveTheClientUsable(t *testing.T) {
	address, _ := serve(t, "0")
	client := connect(t, address, 1)
	if err := client.Apply(t.Context(), gang("bad", -1)); !errors.Is(err, ErrBadRequest) || !strings.Contains(err.Error(), "count") {
		t.Errorf("got %v", err)
	}
	placed(t, client, gang("good", 1), 1)
	stranger, err := Dial(address, Options{})
	check(t, err)
	if err := stranger.Apply(t.Context(), gang("a", 1)); status.Code(err) != codes.Unauthenticated {
		t.Errorf("got %v", err)
	}
}

// lossy loses replies once the server has carried their request out.
type lossy struct {
	grpc.ClientStream
	losses *atomic.Int64
}

func (s lossy) RecvMsg(message any) error {
	err := s.ClientStream.RecvMsg(message)
	if s.losses.Load() > 0 {
		s.losses.Add(-1)
		return status.Error(codes.Unavailable, "lost")
	}
	return err
}

func TestALostPlanIsAskedForAgain(t *testing.T) {
	var losses atomic.Int64
	address, _ := serve(t, "0")
	client := connect(t, address, 2, grpc.WithChainStreamInterceptor(func(ctx context.Context, desc *grpc.StreamDesc,
		conn *grpc.ClientConn, method string, open grpc.Streamer, options ...grpc.CallOption) (grpc.ClientStream, error) {
		stream, err := open(ctx, desc, conn, method, options...)
		return lossy{stream, &losses}, err
	}))
	losses.Store(2)
	placed(t, client, gang("first", 1), 1)

	losses.Store(1 << 30)
	short, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	_, gaveUp := client.Schedule(short, Cycle{Apply: gang("second", 1)})
	losses.Store(0)
	if next := client.Apply(t.Context(), gang("third", 1)); !errors.Is(gaveUp, ErrUncertain) || !errors.Is(next, ErrUncertain) {
		t.Fatalf("got %v, and then %v", gaveUp, next)
	}
	if plan, err := client.Resume(t.Context()); err != nil || len(plan.Bindings) != 1 {
		t.Errorf("got %+v, %v", plan, err)
	}
}

func TestARestartedServerNeedsEverythingAgain(t *testing.T) {
	address, stop := serve(t, "0")
	client := connect(t, address, 1)
	stop()
	serve(t, address[strings.LastIndex(address, ":")+1:])
	for range 2 {
		if err := client.Apply(t.Context(), gang("a", 1)); !errors.Is(err, ErrUnknownClient) {
			t.Fatalf("got %v", err)
		}
	}
	check(t, client.Replace(t.Context(), cluster(1)))
	placed(t, client, gang("a", 1), 1)
}

func TestTheExampleRuns(t *testing.T) {
	address, _ := serve(t, "0")
	t.Setenv("GANGPACK_TOKEN", token)
	output, err := exec.Command("go", "run", "./example", address).CombinedOutput()
	if want := "train-main-0 n1\ntrain-main-1 n2\n"; err != nil || string(output) != want {
		t.Errorf("got %s, %v", output, err)
	}
}

// One new gang of 4 pods on 10,000 nodes, from its struct or manifest to its bindings. Run it with -benchtime 2000x.
func BenchmarkOneNewGang(b *testing.B) {
	job := `{"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "%s"}, "spec": {"parallelism": 4,
		"completions": 4, "completionMode": "Indexed", "template": {"spec": {"containers": [{"name": "main",
		"resources": {"limits": {"nvidia.com/gpu": 8}}}]},
		"metadata": {"annotations": {"gangpack.io/required-topology": "rack"}}}}}`
	for form, objects := range map[string]func(string) Objects{
		"typed":    func(name string) Objects { return gang(name, 4) },
		"manifest": func(name string) Objects { return Objects{Manifests: [][]byte{fmt.Appendf(nil, job, name)}} },
	} {
		b.Run(form, func(b *testing.B) {
			address, _ := serve(b, "0")
			client := connect(b, address, 10_000)
			var times []time.Duration
			for b.Loop() {
				began := time.Now()
				plan, err := client.Schedule(b.Context(), Cycle{Apply: objects(fmt.Sprint("g", len(times))), Tables: []string{"bindings"}})
				if times = append(times, time.Since(began)); err != nil || len(plan.Bindings) != 4 {
					b.Fatalf("got %+v, %v", plan, err)
				}
			}
			slices.Sort(times)
			b.ReportMetric(times[len(times)/2].Seconds()*1000, "median-ms")
			b.ReportMetric(times[len(times)*99/100].Seconds()*1000, "p99-ms")
		})
	}
}
