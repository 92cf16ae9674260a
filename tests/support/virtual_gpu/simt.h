// The runtime for the C that ptx.py generates. Each CUDA thread is a fibre. A warp runs to its block's next barrier
// before the next warp starts, an asynchronous copy completes only when waited for, and every address is checked.
#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

typedef uint64_t u64; typedef uint32_t u32; typedef uint16_t u16; typedef uint8_t u8;
typedef int64_t s64;  typedef int32_t s32;  typedef int16_t s16;  typedef int8_t s8;
#define INLINE static inline __attribute__((always_inline))
#define HELPER static __attribute__((noinline, unused, optimize("O3")))

// Every register is a u64 of bits.
INLINE float from_f32(u64 bits) { u32 low = bits; float x; memcpy(&x, &low, 4); return x; }
INLINE float from_f16(u64 bits) { u16 low = bits; _Float16 x; memcpy(&x, &low, 2); return x; }
INLINE float from_bf16(u64 bits) { return from_f32((u32)(u16)bits << 16); }
INLINE u64 to_f32(float x) { u32 bits; memcpy(&bits, &x, 4); return bits; }
INLINE u64 to_f16(float x) { _Float16 half = x; u16 bits; memcpy(&bits, &half, 2); return bits; }
INLINE u64 to_bf16(float x) { u32 bits = to_f32(x); return x != x ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16; }

HELPER u32 prmt(u32 a, u32 b, u32 selectors) {
  u64 bytes = a | (u64)b << 32;
  u32 result = 0;
  for (int i = 0; i < 4; i++) {
    u32 selector = selectors >> 4 * i & 15, byte = bytes >> 8 * (selector & 7) & 255;
    result |= (selector & 8 ? (byte & 128 ? 255 : 0) : byte) << 8 * i;
  }
  return result;
}

INLINE u32 lop3(u32 a, u32 b, u32 c, u32 table) {
  u32 result = 0;
  for (int i = 0; i < 8; i++)
    if (table >> i & 1) result |= (i & 4 ? a : ~a) & (i & 2 ? b : ~b) & (i & 1 ? c : ~c);
  return result;
}

// Threads

enum { RUNNING, AT_BARRIER, DONE };
enum { MOST_COPIES = 96, STACK_BYTES = 96 * 1024 + 320 };
typedef struct { u8 *to, *from; int size, read, group; } Copy;
typedef struct { void *resume[5]; int state, groups, copies; Copy copy[MOST_COPIES]; } Fibre;
static Fibre fibres[1024];
static void *scheduler[5];
static u32 tid, ntid, ctaid[3], nctaid[3];
static const char *fault;
static void kernel(void);

static __attribute__((noinline)) void jump(void **to) { __builtin_longjmp(to, 1); }
static __attribute__((noinline)) void swap(void **from, void **to) { if (!__builtin_setjmp(from)) jump(to); }
HELPER void yield(int state) { fibres[tid].state = state; swap(fibres[tid].resume, scheduler); }
static void fibre_main(void) { for (;;) { yield(DONE); kernel(); } }

static __attribute__((noinline)) void start_fibre(u8 *stack) {
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK_BYTES};
  makecontext(&context, fibre_main, 0);
  if (!__builtin_setjmp(scheduler)) setcontext(&context);
}

// Memory

static u8 shared_memory[232448];
static u32 shared_bytes, allocations;
static u64 *params, *bounds, nowhere[16];

static u8 *fail(const char *why) { fault = why; return (u8 *)nowhere; }

HELPER u8 *global(u64 address, int size) {
  if (address % size) return fail("misaligned address");
  for (u32 i = 0; i < allocations; i++)
    if (address >= bounds[2 * i] && address + size <= bounds[2 * i + 1]) return (u8 *)address;
  return fail("global access out of bounds");
}

HELPER u8 *shared(u32 address, int size) {
  return address % size || address + size > shared_bytes ? fail("bad shared address") : shared_memory + address;
}

HELPER void cp_async(u32 to, u64 from, int size, int read) {
  Fibre *own = fibres + tid;
  if (own->copies == MOST_COPIES) fail("too many copies in flight");
  else own->copy[own->copies++] = (Copy){shared(to, size), read ? global(from, size) : 0, size, read, own->groups};
}

HELPER void cp_wait(int groups_left) {
  Fibre *own = fibres + tid;
  int waiting = 0;
  for (int i = 0; i < own->copies; i++) {
    Copy copy = own->copy[i];
    if (copy.group >= own->groups - groups_left) { own->copy[waiting++] = copy; continue; }
    memset(copy.to, 0, copy.size);
    if (copy.read) memcpy(copy.to, copy.from, copy.read);
  }
  own->copies = waiting;
}

// Warp-wide instructions. Every lane fills its IN. Lane 0, which resumes first, then works out every lane's RESULT.

static u32 in[32][12], out[32][4];
#define LANE (tid & 31)
#define IN in[LANE]
#define RESULT out[LANE]
#define ONCE_FOR_THE_WARP yield(RUNNING); if (LANE) return

HELPER void shfl(int butterfly) {
  ONCE_FOR_THE_WARP;
  for (int lane = 0; lane < 32; lane++) {
    u32 operand = in[lane][1] & 31, segment = in[lane][2] >> 8 & 31;
    u32 last = (lane & segment) | (in[lane][2] & 31 & ~segment);
    u32 source = butterfly ? lane ^ operand : (lane & segment) | (operand & ~segment);
    out[lane][0] = in[source <= last ? source : lane][0];
  }
}

HELPER void move_matrices(int count, int transposed, int store) {
  ONCE_FOR_THE_WARP;
  for (int matrix = 0; matrix < count; matrix++)
    for (int row = 0; row < 8; row++) {
      u16 *values = (u16 *)shared(in[8 * matrix + row][0], 16);
      for (int column = 0; column < 8; column++) {
        int lane = transposed ? 4 * column + row / 2 : 4 * row + column / 2, half = (transposed ? row : column) & 1;
        if (store) values[column] = ((u16 *)&in[lane][1 + matrix])[half];
        else ((u16 *)&out[lane][matrix])[half] = values[column];
      }
    }
}

HELPER void mma(int bf16, int depth) {  // C [16, 8] += A [16, depth] B [depth, 8]
  ONCE_FOR_THE_WARP;
  float A[16][16], B[16][8], C[16][8];
  int in_a = depth / 4, in_b = depth / 8;
  for (int lane = 0; lane < 32; lane++) {
    int group = lane / 4, pair = lane % 4 * 2;
    for (int i = 0; i < in_a + in_b; i++)
      for (int half = 0; half < 2; half++) {
        u32 bits = in[lane][i] >> 16 * half;
        float x = bf16 ? from_bf16(bits) : from_f16(bits);
        if (i < in_a) A[group + 8 * (i & 1)][pair + half + 8 * (i / 2)] = x;
        else B[pair + half + 8 * (i - in_a)][group] = x;
      }
    for (int i = 0; i < 4; i++) C[group + 8 * (i / 2)][pair + (i & 1)] = from_f32(in[lane][in_a + in_b + i]);
  }
  for (int row = 0; row < 16; row++)
    for (int k = 0; k < depth; k++)
      for (int column = 0; column < 8; column++) C[row][column] += A[row][k] * B[k][column];
  for (int lane = 0; lane < 32; lane++)
    for (int i = 0; i < 4; i++) out[lane][i] = to_f32(C[lane / 4 + 8 * (i / 2)][lane % 4 * 2 + (i & 1)]);
}

// Launching

static void run_warp(u32 first) {
  for (int running = 32; running == 32;) {
    running = 0;
    for (tid = first; tid < first + 32; tid++)
      if (fibres[tid].state == RUNNING) {
        swap(scheduler, fibres[tid].resume);
        running += fibres[tid].state == RUNNING;
      }
    if (running % 32) fault = "a warp diverged";
  }
}

static void run_block(void) {
  memset(shared_memory, 255, shared_bytes);  // NaN
  for (u32 t = 0; t < ntid; t++) fibres[t].state = RUNNING, fibres[t].groups = fibres[t].copies = 0;
  for (int waiting = 1; waiting && !fault;) {
    for (u32 first = 0; first < ntid; first += 32) run_warp(first);
    waiting = 0;
    for (u32 t = 0; t < ntid; t++)
      if (fibres[t].state == AT_BARRIER) fibres[t].state = RUNNING, waiting = 1;
  }
}

const char *launch(u32 x, u32 y, u32 z, u32 threads, u32 bytes, u64 *parameters, u64 *starts_and_ends, u32 count) {
  static u8 *stacks;
  if (!stacks || fault) {  // a fault leaves fibres in the middle of the kernel
    stacks = stacks ?: aligned_alloc(64, (u64)STACK_BYTES * threads);
    for (tid = 0; tid < threads; tid++) start_fibre(stacks + (u64)STACK_BYTES * tid);
  }
  params = parameters, bounds = starts_and_ends, allocations = count, shared_bytes = bytes, ntid = threads, fault = 0;
  nctaid[0] = x, nctaid[1] = y, nctaid[2] = z;
  for (u32 block = 0; block < x * y * z && !fault; block++) {
    ctaid[0] = block % x, ctaid[1] = block / x % y, ctaid[2] = block / x / y;
    run_block();
  }
  return fault;
}
