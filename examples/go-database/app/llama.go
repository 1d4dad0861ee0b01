package main

/*
#cgo CFLAGS: -Wno-deprecated-declarations
#cgo LDFLAGS: -lllama -lggml -lggml-base
#include <llama.h>
#include <stdio.h>

static void errors_only(enum ggml_log_level level, const char *text, void *data) {
    if (level == GGML_LOG_LEVEL_ERROR) fputs(text, stderr);
}
static void quieten(void) { llama_log_set(errors_only, NULL); }

static struct llama_model *load(const char *path, bool gpu) {
    static ggml_backend_dev_t none[1];
    struct llama_model_params params = llama_model_default_params();
    if (!gpu) params.devices = none;
    return llama_model_load_from_file(path, params);
}

static int add_text(struct llama_batch *batch, struct llama_model *model, const char *text, int size, int id, int most) {
    llama_token *tokens = batch->token + batch->n_tokens;
    int count = llama_tokenize(llama_model_get_vocab(model), text, size, tokens, most, true, false);
    for (int i = 0; i < count; i++, batch->n_tokens++) {
        int at = batch->n_tokens;
        batch->pos[at] = i, batch->n_seq_id[at] = 1, batch->seq_id[at][0] = id, batch->logits[at] = true;
    }
    return count;
}
*/
import "C"

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"unsafe"
)

const batchTokens, textTokens = 1024, 256

// loadBackends returns the GPU's name, or why there is none.
func loadBackends() (string, error) {
	C.quieten()
	program, _ := os.Executable()
	bin := filepath.Dir(program)
	C.ggml_backend_load_all_from_path(C.CString(bin))

	// ggml never looks in a subfolder by itself.
	file := map[string]string{"windows": "ggml-cuda.dll", "linux": "libggml-cuda.so"}[runtime.GOOS]
	backend := filepath.Join(bin, "..", "lib", "llama", file)
	if _, err := os.Stat(backend); err != nil {
		return "", fmt.Errorf("lib/llama/%s is absent", file)
	}
	if C.ggml_backend_load(C.CString(backend)) == nil {
		return "", fmt.Errorf("%s did not load; is the NVIDIA driver installed?", file)
	}
	device := C.ggml_backend_dev_by_type(C.GGML_BACKEND_DEVICE_TYPE_GPU)
	if device == nil {
		return "", fmt.Errorf("%s loaded, but found no GPU", file)
	}
	return C.GoString(C.ggml_backend_dev_description(device)), nil
}

type embedder struct {
	model   *C.struct_llama_model
	context *C.struct_llama_context
	batch   C.struct_llama_batch
}

func newEmbedder(path string, gpu bool) (*embedder, error) {
	model := C.load(C.CString(path), C.bool(gpu))
	if model == nil {
		return nil, fmt.Errorf("cannot load the model %q", path)
	}
	params := C.llama_context_default_params()
	params.embeddings, params.pooling_type, params.kv_unified = true, C.LLAMA_POOLING_TYPE_MEAN, true
	params.n_ctx, params.n_batch, params.n_ubatch, params.n_seq_max = batchTokens, batchTokens, batchTokens, 64
	params.n_threads, params.n_threads_batch = C.int32_t(runtime.NumCPU()), C.int32_t(runtime.NumCPU())
	context := C.llama_init_from_model(model, params)
	if context == nil {
		return nil, errors.New("cannot make a context")
	}
	return &embedder{model, context, C.llama_batch_init(batchTokens, 0, 1)}, nil
}

func (e *embedder) embed(texts []string) (vectors [][]float32, err error) {
	for len(vectors) < len(texts) {
		count := 0
		for e.batch.n_tokens = 0; count < 64 && len(vectors)+count < len(texts) && e.batch.n_tokens <= batchTokens-textTokens; count++ {
			text := texts[len(vectors)+count]
			if C.add_text(&e.batch, e.model, (*C.char)(unsafe.Pointer(unsafe.StringData(text))), C.int(len(text)), C.int(count), textTokens) < 0 {
				return nil, fmt.Errorf("a text is longer than %d tokens", textTokens)
			}
		}
		if C.llama_encode(e.context, e.batch) != 0 {
			return nil, errors.New("llama_encode failed")
		}
		for id := range count {
			vector := (*float32)(C.llama_get_embeddings_seq(e.context, C.llama_seq_id(id)))
			vectors = append(vectors, slices.Clone(unsafe.Slice(vector, C.llama_model_n_embd(e.model))))
		}
	}
	return vectors, nil
}
