// Command embeddb is the embedding side of a small vector database.
package main

import (
	"flag"
	"fmt"
	"math"
	"math/rand"
	"os"
	"strings"
	"time"
)

const usage = "usage: embeddb --check-gpu | --model FILE [--require-gpu] (search QUERY TEXT... | bench | agree)"

func must[T any](value T, err error) T {
	if err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
	return value
}

func cosine(a, b []float32) float64 {
	var ab, aa, bb float64
	for i := range a {
		ab, aa, bb = ab+float64(a[i]*b[i]), aa+float64(a[i]*a[i]), bb+float64(b[i]*b[i])
	}
	return ab / math.Sqrt(aa*bb)
}

// sampleTexts gives 1,000 paragraphs of 100 words, the same on every run.
func sampleTexts() (texts []string) {
	words := strings.Fields("the a river city engine quiet bright falls builds under over market garden old new " +
		"letter storm teacher sells finds between winter music slowly paper bridge doctor green opens with")
	random := rand.New(rand.NewSource(1))
	for range 1000 {
		text := ""
		for range 100 {
			text += words[random.Intn(len(words))] + " "
		}
		texts = append(texts, text)
	}
	return texts
}

func search(model *embedder, texts []string) {
	vectors, best := must(model.embed(texts)), 1
	for i := 2; i < len(texts); i++ {
		if cosine(vectors[0], vectors[i]) > cosine(vectors[0], vectors[best]) {
			best = i
		}
	}
	fmt.Printf("nearest: %s (%.3f)\n", texts[best], cosine(vectors[0], vectors[best]))
}

func bench(model *embedder, texts []string) {
	must(model.embed(texts[:16])) // the first call loads kernels
	started := time.Now()
	must(model.embed(texts))
	fmt.Printf("speed: %.1f texts/s\n", float64(len(texts))/time.Since(started).Seconds())
}

func agree(model, cpu *embedder, texts []string) {
	ours, theirs, least := must(model.embed(texts)), must(cpu.embed(texts)), 1.0
	for i := range texts {
		least = min(least, cosine(ours[i], theirs[i]))
	}
	fmt.Printf("least cosine: %.6f\n", least)
}

func main() {
	path := flag.String("model", "", "a GGUF embedding model")
	check := flag.Bool("check-gpu", false, "say what would be used")
	requireGPU := flag.Bool("require-gpu", false, "fail where the CPU would be used")
	flag.Parse()

	gpu, why := loadBackends()
	if *requireGPU {
		must(gpu, why)
	}
	if why != nil {
		fmt.Printf("%v\nusing CPU\n", why)
	} else {
		fmt.Println("using GPU:", gpu)
	}
	open := func(onGPU bool) *embedder { return must(newEmbedder(*path, onGPU)) }
	switch command := flag.Arg(0); {
	case *check:
	case command == "search" && flag.NArg() > 2:
		search(open(why == nil), flag.Args()[1:])
	case command == "bench":
		bench(open(why == nil), sampleTexts())
	case command == "agree":
		agree(open(why == nil), open(false), sampleTexts())
	default:
		fmt.Fprintln(os.Stderr, usage)
		os.Exit(2)
	}
}
