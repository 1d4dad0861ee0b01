#version 450
// One workgroup for each query. `words` holds the rows, then the queries, then the hits; two BF16 values make a word.
layout(local_size_x = 128) in;
layout(binding = 0) buffer Memory { uint words[]; };
layout(push_constant) uniform Sizes { uint row_count, query_count, width; };

shared float scores[128];
shared uint rows[128];

vec2 widen(uint word) { return uintBitsToFloat(uvec2(word << 16, word & 0xffff0000u)); }

void main() {
    uint lane = gl_LocalInvocationID.x, query = (row_count + gl_WorkGroupID.x) * width;
    scores[lane] = -3.4e38;
    rows[lane] = 0;
    for (uint row = lane; row < row_count; row += 128) {
        float sum = 0;
        for (uint i = 0; i < width; i++) sum += dot(widen(words[row * width + i]), widen(words[query + i]));
        if (sum > scores[lane]) {
            scores[lane] = sum;
            rows[lane] = row;
        }
    }
    barrier();
    if (lane != 0) return;
    uint best = 0;
    for (uint i = 1; i < 128; i++)
        if (scores[i] > scores[best] || (scores[i] == scores[best] && rows[i] < rows[best])) best = i;
    uint hit = (row_count + query_count) * width + 2 * gl_WorkGroupID.x;
    words[hit] = floatBitsToUint(scores[best]);
    words[hit + 1] = rows[best];
}
