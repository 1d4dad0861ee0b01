// Command search uses the base library through cgo. It has no CUDA at link time.
package main

/*
#cgo LDFLAGS: -lnearest
#include <stdlib.h>
#include <nearest.h>

static const char *search(nearest_device *device, nearest_problem *problem, nearest_hit *hits) {
    return device->search(problem, hits);
}
*/
import "C"

import (
	"flag"
	"fmt"
	"os"
)

const rows, dim = 4099, 384

func check(why *C.char) {
	if why != nil {
		fmt.Fprintln(os.Stderr, "error:", C.GoString(why))
		os.Exit(1)
	}
}

func embeddings(count int, seed C.uint32_t) *C.uint16_t {
	values := (*C.uint16_t)(C.malloc(C.size_t(count * dim * 2)))
	C.nearest_fill(values, C.size_t(count*dim), seed)
	return values
}

func main() {
	requireGPU := flag.Bool("require-gpu", false, "fail where the CPU would be used")
	flag.Parse()

	var device C.nearest_device
	status := "using GPU"
	if why := C.nearest_open_gpu(&device); *requireGPU {
		check(why)
	} else if why != nil {
		fmt.Println("No usable GPU:", C.GoString(why))
		check(C.nearest_open_cpu(&device))
		status = "using CPU"
	}
	fmt.Println("status:", status)

	problem := C.nearest_problem{rows: embeddings(rows, 1), queries: embeddings(1, 2), row_count: rows, query_count: 1, dim: dim}
	var hit C.nearest_hit
	check(C.search(&device, &problem, &hit))
	fmt.Printf("result: row %d, score %.0f\n", hit.row, hit.score)
}
