// Places a gang on a small cluster. Run it with the address that "gangpack serve" prints.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	gangpack "gangpack/clients/go"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: example ADDRESS")
	}
	if err := run(os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func run(address string) error {
	client, err := gangpack.Dial(address, gangpack.Options{Token: os.Getenv("GANGPACK_TOKEN")})
	if err != nil {
		return err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()

	var nodes []gangpack.Node
	for at, rack := range []string{"a", "b", "b"} {
		nodes = append(nodes, gangpack.Node{
			Name:        fmt.Sprint("n", at),
			Labels:      map[string]string{"rack": rack},
			Allocatable: gangpack.Amounts{gangpack.GPU: 8, "pods": 110},
		})
	}
	if err := client.Replace(ctx, gangpack.Objects{Nodes: nodes}); err != nil {
		return err
	}

	train := gangpack.Gang{
		Name:     "train",
		PodSets:  []gangpack.PodSet{{Count: 2, Shape: gangpack.Shape{Requests: gangpack.Amounts{gangpack.GPU: 8}}}},
		Locality: gangpack.Locality{Required: "rack"},
	}
	plan, err := client.Schedule(ctx, gangpack.Cycle{Apply: gangpack.Objects{Gangs: []gangpack.Gang{train}}})
	for _, binding := range plan.Bindings {
		fmt.Println(binding.Pod, binding.Node)
	}
	return err
}
