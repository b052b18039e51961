package gangpack

// GPU is the resource that counts as a GPU, unless the server's config says otherwise.
const GPU = "nvidia.com/gpu"

// Objects are what Apply, Delete and Replace send. The typed rows have the common fields of
// docs/reference/batch.md, and everything else can be said in a manifest.
type Objects struct {
	Nodes  []Node  `arrow:"nodes"`
	Gangs  []Gang  `arrow:"gangs"`
	Pods   []Pod   `arrow:"pods"`
	Queues []Queue `arrow:"queues"`
	// Each is Kubernetes JSON or YAML, with any number of objects.
	Manifests [][]byte
}

// Amounts are CPU in millicores, and every other resource in whole units.
type Amounts map[string]int64

// A Node holds no pod unless its Allocatable has "pods".
type Node struct {
	Name        string            `arrow:"name"`
	Labels      map[string]string `arrow:"labels"`
	Allocatable Amounts           `arrow:"allocatable"`
	Taints      []Taint           `arrow:"taints"`
}

// A Taint keeps pods off a node. Its Effect is NoSchedule if it is empty.
type Taint struct {
	Key    string `arrow:"key"`
	Value  string `arrow:"value"`
	Effect string `arrow:"effect"`
}

// A Gang is a job whose pods start together.
type Gang struct {
	Namespace string `arrow:"namespace" default:"default"`
	Name      string `arrow:"name"`
	// A gang that is applied with another UID keeps nothing that a plan gave it.
	UID      string `arrow:"uid"`
	Queue    string `arrow:"queue"`
	Priority int64  `arrow:"priority"`
	// In Unix seconds. It orders gangs of equal priority.
	Created float64 `arrow:"created"`
	// The longest that it runs, in seconds.
	RunTime  float64  `arrow:"run_time"`
	PodSets  []PodSet `arrow:"pod_sets"`
	Locality Locality `arrow:"locality"`
	// "gang" if an eviction takes all its pods.
	Disruption string `arrow:"disruption"`
}

// A PodSet is a number of equal pods.
type PodSet struct {
	Name  string `arrow:"name"`
	Count int64  `arrow:"count" default:"0"`
	// The fewest pods that it can run with. Zero means Count.
	Minimum  int64    `arrow:"minimum"`
	Shape    Shape    `arrow:"shape"`
	Locality Locality `arrow:"locality"`
}

// A Shape is what a pod costs, and where it may run.
type Shape struct {
	Requests    Amounts       `arrow:"requests"`
	Selector    []Requirement `arrow:"selector"`
	Tolerations []Toleration  `arrow:"tolerations"`
}

// A Requirement tests a node's label with In, NotIn, Exists, DoesNotExist, Gt or Lt.
type Requirement struct {
	Key      string   `arrow:"key"`
	Operator string   `arrow:"operator"`
	Values   []string `arrow:"values"`
}

// A Toleration's empty fields match anything.
type Toleration struct {
	Key    string `arrow:"key"`
	Value  string `arrow:"value"`
	Effect string `arrow:"effect"`
}

// Locality names the node labels of which all pods must, or should, share one value.
type Locality struct {
	Required  string `arrow:"required"`
	Preferred string `arrow:"preferred"`
}

// A Pod exists already. With a Node, it holds room there.
type Pod struct {
	Namespace string `arrow:"namespace" default:"default"`
	Name      string `arrow:"name"`
	Node      string `arrow:"node"`
	// The name of its gang.
	Owners   []string `arrow:"owners"`
	PodSet   string   `arrow:"pod_set"`
	Priority int64    `arrow:"priority"`
	Shape    Shape    `arrow:"shape"`
}

// A Queue admits gangs up to its quotas. It needs one for every resource that they request.
type Queue struct {
	Name   string  `arrow:"name"`
	Quotas []Quota `arrow:"quotas"`
}

// A Quota is a queue's amount of one resource.
type Quota struct {
	Resource string `arrow:"resource"`
	Nominal  int64  `arrow:"nominal"`
}

// A Plan is what one cycle decided. docs/plan.md describes its tables. Null is the zero value.
type Plan struct {
	Bindings    []Binding    `arrow:"bindings"`
	Nominations []Binding    `arrow:"nominations"`
	Evictions   []Eviction   `arrow:"evictions"`
	Gangs       []GangStatus `arrow:"gangs"`
	Warnings    []Warning    `arrow:"warnings"`
	Devices     []Device     `arrow:"devices"`
}

// A Binding gives a pod its node. UID is empty for a pod that does not exist yet.
type Binding struct {
	Namespace string  `arrow:"namespace"`
	Pod       string  `arrow:"pod"`
	UID       string  `arrow:"uid"`
	Gang      string  `arrow:"gang"`
	PodSet    string  `arrow:"pod_set"`
	Rank      int64   `arrow:"rank"`
	Node      string  `arrow:"node"`
	GPUs      []int64 `arrow:"gpus"`
}

// An Eviction names a pod that has to end.
type Eviction struct {
	Namespace string `arrow:"namespace"`
	Pod       string `arrow:"pod"`
	UID       string `arrow:"uid"`
	Gang      string `arrow:"gang"`
	Node      string `arrow:"node"`
	Preemptor string `arrow:"preemptor"`
	Reason    string `arrow:"reason"`
}

// A GangStatus says what became of a gang that had a pod waiting.
type GangStatus struct {
	Namespace     string            `arrow:"namespace"`
	Name          string            `arrow:"name"`
	Kind          string            `arrow:"kind"`
	Queue         string            `arrow:"queue"`
	Flavors       map[string]string `arrow:"flavors"`
	State         string            `arrow:"state"`
	Placed        int64             `arrow:"placed"`
	Running       int64             `arrow:"running"`
	Minimum       int64             `arrow:"minimum"`
	Desired       int64             `arrow:"desired"`
	Domain        string            `arrow:"domain"`
	Spans         string            `arrow:"spans"`
	Reason        string            `arrow:"reason"`
	Message       string            `arrow:"message"`
	ExpectedStart float64           `arrow:"expected_start"`
}

// A Warning is about the input.
type Warning struct {
	Kind      string `arrow:"kind"`
	Namespace string `arrow:"namespace"`
	Name      string `arrow:"name"`
	Message   string `arrow:"message"`
}

// A Device is to be allocated to a claim of a bound pod.
type Device struct {
	Namespace string `arrow:"namespace"`
	Pod       string `arrow:"pod"`
	Gang      string `arrow:"gang"`
	Node      string `arrow:"node"`
	Claim     string `arrow:"claim"`
	Request   string `arrow:"request"`
	Driver    string `arrow:"driver"`
	Pool      string `arrow:"pool"`
	Device    string `arrow:"device"`
}
