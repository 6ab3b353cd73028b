// Command kstatus reads one Kubernetes resource as JSON, and prints the status that the kstatus library computes.
package main

import (
	"encoding/json"
	"io"
	"log"
	"os"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/cli-utils/pkg/kstatus/status"
)

func main() {
	input, err := io.ReadAll(os.Stdin)
	if err != nil {
		log.Fatal(err)
	}
	var resource unstructured.Unstructured
	if err := resource.UnmarshalJSON(input); err != nil {
		log.Fatal(err)
	}
	result, err := status.Compute(&resource)
	if err != nil {
		log.Fatal(err)
	}
	output := map[string]string{"status": result.Status.String(), "message": result.Message}
	if err := json.NewEncoder(os.Stdout).Encode(output); err != nil {
		log.Fatal(err)
	}
}
